package weir

// A host answers what a function asks for during one call. wit/plugin.wit describes each method.
type host interface {
	fetch(input uint32, name string) column
	get(store uint32, keys column) found
	scan(store uint32, bounds span, unsent writes) page
}

type batch struct {
	keys, values column
	timestamps   []int64
}

type found struct {
	values   column
	versions []uint32
}

// A span has nil for an open end.
type span struct {
	start, end []byte
	reverse    bool
	limit      uint32
}

type page struct {
	keys column
	found
	more bool
}

type writes struct {
	events, stores []uint32
	keys, values   column
}

type fieldName struct {
	input uint32
	name  string
}

// A call is one batch on its way through a function.
type call struct {
	host         host
	keys, values [][]byte
	timestamps   []int64
	fields       map[fieldName][][]byte
}

func newCall(host host, rows batch) *call {
	return &call{host, rows.keys.cells(), rows.values.cells(), rows.timestamps, map[fieldName][][]byte{}}
}

// field fetches a whole column on first use.
func (c *call) field(input uint32, name string, row int) []byte {
	cells, fetched := c.fields[fieldName{input, name}]
	if !fetched {
		cells = c.host.fetch(input, name).cells()
		c.fields[fieldName{input, name}] = cells
	}
	return cellAt(cells, row)
}

func cellAt(cells [][]byte, row int) []byte {
	if row < 0 || row >= len(cells) {
		return nil
	}
	return cells[row]
}
