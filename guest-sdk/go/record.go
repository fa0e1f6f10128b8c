package weir

import (
	"fmt"
	"slices"
)

// Record is what a map or a processor emits. Whatever it does not set stays as the input has it,
// so the zero Record passes the input on.
type Record struct {
	key, value   *any
	timestamp    *int64
	headerChange func([]Header) []Header
}

// Value starts a record with a new value. Nil is a tombstone.
func Value(value any) Record { return Record{value: &value} }

// WithKey gives the record a new key. Nil is no key.
func (r Record) WithKey(key any) Record {
	r.key = &key
	return r
}

// At gives the record a new timestamp, in epoch milliseconds.
func (r Record) At(timestamp int64) Record {
	r.timestamp = &timestamp
	return r
}

// WithHeader replaces the headers of that name.
func (r Record) WithHeader(name string, value []byte) Record {
	return r.WithoutHeader(name).changeHeaders(func(headers []Header) []Header {
		return append(headers, Header{name, value})
	})
}

// WithoutHeader removes the headers of that name.
func (r Record) WithoutHeader(name string) Record {
	return r.changeHeaders(func(headers []Header) []Header {
		return slices.DeleteFunc(headers, func(header Header) bool { return header.Name == name })
	})
}

// WithoutHeaders removes them all.
func (r Record) WithoutHeaders() Record {
	return r.changeHeaders(func([]Header) []Header { return nil })
}

func (r Record) changeHeaders(change func([]Header) []Header) Record {
	earlier := r.headerChange
	r.headerChange = change
	if earlier != nil {
		r.headerChange = func(headers []Header) []Header { return change(earlier(headers)) }
	}
	return r
}

type output struct {
	parents, ports []uint32
	rows           batch
	headers        column
}

// push adds a whole row, or fails the record and adds nothing.
func (o *output) push(c *Context, port uint32, record Record) {
	var key, value, headers []byte
	if record.key != nil {
		key = encode("key", *record.key, c.node.Output.Key)
	}
	if record.value != nil {
		value = encodeBriefly(&c.scratch, "value", *record.value, c.node.Output.Value)
	}
	if record.headerChange != nil {
		headers = encodeHeaders(record.headerChange(c.Headers()))
	}
	timestamp := int64(none)
	if record.timestamp != nil {
		if timestamp = *record.timestamp; timestamp < 0 {
			fail(fmt.Errorf("the timestamp %d is negative", timestamp))
		}
	}
	pushIf(&o.rows.keys, record.key != nil, key)
	pushIf(&o.rows.values, record.value != nil, value)
	pushIf(&o.headers, record.headerChange != nil, headers)
	o.rows.timestamps = append(o.rows.timestamps, timestamp)
	o.parents, o.ports = append(o.parents, uint32(c.row)), append(o.ports, port)
}

func pushIf(cells *column, isSet bool, cell []byte) {
	if isSet {
		cells.push(cell)
	} else {
		cells.keep()
	}
}
