package weir

import (
	"maps"
	"slices"
)

//go:wasmimport weir:plugin/host@1.0.0 fetch
func importedFetch(input, name, nameLength, result uint32)

//go:wasmimport weir:plugin/host@1.0.0 report
func importedReport(lines, lineCount, metrics, metricCount uint32)

//go:wasmimport weir:plugin/state@1.0.0 get
func importedGet(store, data, dataLength, lengths, count, result uint32)

//go:wasmimport weir:plugin/state@1.0.0 scan
func importedScan(arguments, result uint32)

type witHost struct{}

// ask lends the host what invoke sends and room for its answer, and then takes them back.
func ask[T any](invoke func(result uint32)) T {
	before, result := len(lent), make([]T, 1)
	invoke(lend(result).address)
	clear(lent[before:])
	lent = lent[:before]
	return result[0]
}

func (witHost) fetch(input uint32, name string) column {
	cells := ask[witOption[witColumn]](func(result uint32) {
		text := lendText(name)
		importedFetch(input, text.address, text.length, result)
	})
	// The result starts as zeros, so a field that the host lacks has no cells.
	return cells.value.view()
}

func (witHost) get(store uint32, keys column) found {
	return ask[witFound](func(result uint32) {
		sent := keys.lend()
		importedGet(store, sent.data.address, sent.data.length, sent.lengths.address, sent.lengths.length, result)
	}).view()
}

func (witHost) scan(store uint32, bounds span, unsent writes) page {
	type arguments struct {
		store      uint32
		start, end witOption[list]
		reverse    bool
		limit      uint32
		unsent     witWrites
	}
	type witPage struct {
		keys  witColumn
		found witFound
		more  bool
	}
	bound := func(key []byte) witOption[list] { return witOption[list]{key != nil, lend(key)} }
	answer := ask[witPage](func(result uint32) {
		importedScan(lendOne(arguments{store, bound(bounds.start), bound(bounds.end), bounds.reverse, bounds.limit, unsent.lend()}), result)
	})
	return page{answer.keys.view(), answer.found.view(), answer.more}
}

func sendReport() {
	if len(lines) == 0 && len(samples) == 0 {
		return
	}
	type witLine struct {
		level   uint8
		message list
	}
	type witMetric struct {
		name       list
		instrument uint8
		samples    list
	}
	sentLines := lendEach(lines, func(l line) witLine { return witLine{l.level, lendText(l.message)} })
	sentMetrics := lendEach(slices.Collect(maps.Keys(samples)), func(m metric) witMetric {
		return witMetric{lendText(m.name), m.instrument, lend(samples[m])}
	})
	importedReport(sentLines.address, sentLines.length, sentMetrics.address, sentMetrics.length)
	lines = nil
	clear(samples)
}
