package weir

import "strings"

// The records of wit/plugin.wit, as the component model's canonical ABI lays them out.

type witColumn struct{ data, lengths list }

type witBatch struct {
	keys, values witColumn
	timestamps   list
}

type witOption[T any] struct {
	isSome bool
	value  T
}

type witFailure struct {
	row     uint32
	message list
}

// witChecked is a result with its failures: a selection, cells, numbers or emitted rows.
type witChecked[T any] struct {
	result   T
	failures list
}

type witField struct {
	name  list
	cells witColumn
}

type witOutput struct {
	parents, ports list
	rows           witBatch
	fields         list
}

type witWrites struct {
	events, stores list
	keys, values   witColumn
}

type witFound struct {
	values   witColumn
	versions list
}

func (c witColumn) view() column { return column{view[byte](c.data), view[int32](c.lengths)} }

func (f witFound) view() found { return found{f.values.view(), view[uint32](f.versions)} }

func (b witBatch) call() *call {
	return newCall(witHost{}, batch{b.keys.view(), b.values.view(), view[int64](b.timestamps)})
}

// lendText repairs what is not UTF-8, which the host would refuse.
func lendText(text string) list { return lend([]byte(strings.ToValidUTF8(text, "\uFFFD"))) }

func lendEach[T, W any](items []T, convert func(T) W) list {
	converted := make([]W, len(items))
	for index, item := range items {
		converted[index] = convert(item)
	}
	return lend(converted)
}

func (c column) lend() witColumn { return witColumn{lend(c.data), lend(c.lengths)} }

func (f failure) lend() witFailure { return witFailure{f.row, lendText(f.message)} }

func (w writes) lend() witWrites {
	return witWrites{lend(w.events), lend(w.stores), w.keys.lend(), w.values.lend()}
}

func (o output) lend() witOutput {
	rows := witBatch{o.rows.keys.lend(), o.rows.values.lend(), lend(o.rows.timestamps)}
	return witOutput{lend(o.parents), lend(o.ports), rows, lend([]witField{{lendText("headers"), o.headers.lend()}})}
}

func lendCells(cells column, failures []failure) witChecked[witColumn] {
	return witChecked[witColumn]{cells.lend(), lendEach(failures, failure.lend)}
}

func lendNumbers[T uint32 | int64](numbers []T, failures []failure) witChecked[list] {
	return witChecked[list]{lend(numbers), lendEach(failures, failure.lend)}
}
