package weir

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const none = -1

// Context describes the record that a function is working on. It is valid until the function returns.
type Context struct {
	call *call
	node *node
	// An aggregator has a step too, and no row when it merges or finishes.
	row, step int
	scratch   scratch
	// In a fold, one for each row.
	reused []reusedValue
}

// Header is one of a record's headers. A nil Value is null.
type Header struct {
	Name  string
	Value []byte
}

// Window is a span of epoch milliseconds.
type Window struct{ Start, End int64 }

// Position is where in Kafka a record came from.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Key decodes the record's key. A record without one fails, unless K is a pointer.
// When a table is regrouped, this is the row's original key.
func Key[K any](c *Context) K {
	if c.row == none {
		return GroupKey[K](c)
	}
	return decode[K]("key", c.call.keys[c.row], c.node.Inputs[0].Key)
}

// GroupKey decodes the key of an aggregator's accumulator. Elsewhere it is the record's key.
func GroupKey[K any](c *Context) K {
	if c.step == none {
		return Key[K](c)
	}
	return decode[K]("group key", c.call.field(1, "key", c.step), c.node.Inputs[1].Key)
}

func valueOf[V any](c *Context) V {
	return decode[V]("value", cellAt(c.call.values, c.row), c.node.Inputs[0].Value)
}

// Node is the name of the pipeline's node.
func (c *Context) Node() string { return c.node.Name }

// Timestamp is in epoch milliseconds, and -1 where there is no record, as in Finish.
func (c *Context) Timestamp() int64 {
	if c.row == none {
		return -1
	}
	return c.call.timestamps[c.row]
}

// Window is the record's window, or in an aggregator the accumulator's.
func (c *Context) Window() (window Window, ok bool) {
	input, row := uint32(0), c.row
	if c.step != none {
		input, row = 1, c.step
	}
	start, end := c.call.field(input, "window-start", row), c.call.field(input, "window-end", row)
	if start == nil || end == nil {
		return window, false
	}
	return Window{number(start), number(end)}, true
}

// Position is absent for a record that a timer or a closing window made.
func (c *Context) Position() (position Position, ok bool) {
	topic := c.call.field(0, "topic", c.row)
	if topic == nil {
		return position, false
	}
	partition, offset := c.call.field(0, "partition", c.row), c.call.field(0, "offset", c.row)
	return Position{string(topic), int32(number(partition)), number(offset)}, true
}

// Headers lists them in order. A name may repeat.
func (c *Context) Headers() []Header {
	headers := []Header{}
	for rest := c.call.field(0, "headers", c.row); len(rest) > 0; {
		var name, value []byte
		name, rest = cutPart(rest)
		value, rest = cutPart(rest)
		headers = append(headers, Header{string(name), bytes.Clone(value)})
	}
	return headers
}

// Header is the value of the last header of that name, or nil.
func (c *Context) Header(name string) []byte {
	for _, header := range slices.Backward(c.Headers()) {
		if header.Name == name {
			return header.Value
		}
	}
	return nil
}

func number(cell []byte) int64 { return int64(binary.LittleEndian.Uint64(cell)) }

func cutPart(cell []byte) (part, rest []byte) {
	length := int32(binary.LittleEndian.Uint32(cell))
	if length < 0 {
		return nil, cell[4:]
	}
	return cell[4 : 4+length], cell[4+length:]
}

func encodeHeaders(headers []Header) []byte {
	cell := []byte{}
	for _, header := range headers {
		for _, part := range [][]byte{append([]byte{}, header.Name...), header.Value} {
			length := int32(len(part))
			if part == nil {
				length = nullCell
			}
			cell = append(binary.LittleEndian.AppendUint32(cell, uint32(length)), part...)
		}
	}
	return cell
}
