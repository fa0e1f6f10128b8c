package fastjson

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

// Append adds what a json.Encoder without HTML escapes would write, less its newline.
// To decline, it and the functions below give nil.
func Append[T any](out []byte, value T) []byte {
	return write(out, planOf(reflect.TypeFor[T]()), unsafe.Pointer(&value), 0)
}

func write(out []byte, p *plan, value unsafe.Pointer, depth int) []byte {
	if depth > maxDepth {
		return nil
	}
	if p.isReference() && isNil(value) {
		return append(out, "null"...)
	}
	switch p.shape {
	case boolean:
		return strconv.AppendBool(out, *(*bool)(value))
	case signed, unsigned:
		return writeInteger(out, p, value)
	case float:
		return writeFloat(out, p, value)
	case text:
		return appendQuoted(out, *(*string)(value))
	case number:
		return writeNumber(out, *(*json.Number)(value))
	case instant:
		return writeInstant(out, *(*time.Time)(value))
	case blob:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), *(*[]byte)(value)), '"')
	case dynamic:
		return writeAny(out, *(*any)(value), depth+1)
	case object:
		return writeObject(out, *(*map[string]any)(value), depth)
	case pointer:
		return write(out, p.item, *(*unsafe.Pointer)(value), depth+1)
	case slice:
		header := (*sliceHeader)(value)
		return writeItems(out, p, header.items, header.length, depth)
	case array:
		return writeItems(out, p, value, p.length, depth)
	case mapping:
		return writeMap(out, p, mapAt(p, value), depth)
	case structure:
		return writeStruct(out, p, value, depth)
	}
	return nil
}

// bitsOf gives the bits of an integer or a bool, with zeros above them.
func bitsOf(p *plan, value unsafe.Pointer) uint64 {
	switch p.size {
	case 8:
		return *(*uint64)(value)
	case 4:
		return uint64(*(*uint32)(value))
	case 2:
		return uint64(*(*uint16)(value))
	}
	return uint64(*(*uint8)(value))
}

func writeInteger(out []byte, p *plan, value unsafe.Pointer) []byte {
	if p.shape == unsigned {
		return strconv.AppendUint(out, bitsOf(p, value), 10)
	}
	spare := 64 - 8*p.size
	return strconv.AppendInt(out, int64(bitsOf(p, value)<<spare)>>spare, 10)
}

func floatOf(p *plan, value unsafe.Pointer) float64 {
	if p.size == 8 {
		return *(*float64)(value)
	}
	return float64(*(*float32)(value))
}

func writeFloat(out []byte, p *plan, value unsafe.Pointer) []byte {
	f, bits := floatOf(p, value), 8*int(p.size)
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return nil
	}
	// As in JavaScript, only the very small and the very large have an exponent.
	small, large := 1e-6, 1e21
	if bits == 32 {
		small, large = float64(float32(small)), float64(float32(large))
	}
	if size := math.Abs(f); size == 0 || small <= size && size < large {
		return strconv.AppendFloat(out, f, 'f', -1, bits)
	}
	// strconv pads an exponent to two digits, and JSON has it bare.
	out = strconv.AppendFloat(out, f, 'e', -1, bits)
	if padding := len(out) - 2; string(out[padding-1:padding+1]) == "-0" {
		return slices.Delete(out, padding, padding+1)
	}
	return out
}

func writeNumber(out []byte, value json.Number) []byte {
	if r := (reader{text: bytesOf(string(value))}); r.number(0) != len(value) {
		return nil
	}
	return append(out, value...)
}

func writeInstant(out []byte, value time.Time) []byte {
	out, err := value.AppendText(append(out, '"'))
	if err != nil {
		return nil
	}
	return append(out, '"')
}

func writeAny(out []byte, value any, depth int) []byte {
	switch value := value.(type) {
	case string:
		return appendQuoted(out, value)
	case json.Number:
		return writeNumber(out, value)
	case bool:
		return strconv.AppendBool(out, value)
	case map[string]any:
		if value != nil && depth <= maxDepth {
			return writeObject(out, value, depth)
		}
	case nil:
		return append(out, "null"...)
	}
	// reflect gives no address for what an interface holds, so this takes a copy's.
	held := reflect.ValueOf(value)
	copied := reflect.New(held.Type())
	copied.Elem().Set(held)
	return write(out, planOf(held.Type()), copied.UnsafePointer(), depth)
}

// finish ends an array or an object, in which a comma follows each item.
func finish(out []byte, closer byte) []byte {
	if last := len(out) - 1; out[last] == ',' {
		out = out[:last]
	}
	return append(out, closer)
}

func writeItems(out []byte, p *plan, first unsafe.Pointer, count, depth int) []byte {
	out = append(out, '[')
	for index := range count {
		if out = write(out, p.item, p.itemAt(first, index), depth+1); out == nil {
			return nil
		}
		out = append(out, ',')
	}
	return finish(out, ']')
}

func writeObject(out []byte, value map[string]any, depth int) []byte {
	names := make([]string, 0, 16)
	for name := range value {
		names = append(names, name)
	}
	slices.Sort(names)
	out = append(out, '{')
	for _, name := range names {
		if out = appendQuoted(out, name); out == nil {
			return nil
		}
		if out = writeAny(append(out, ':'), value[name], depth+1); out == nil {
			return nil
		}
		out = append(out, ',')
	}
	return finish(out, '}')
}

// writeMap orders the entries by their keys' text.
func writeMap(out []byte, p *plan, source reflect.Value, depth int) []byte {
	type entry struct {
		name string
		item unsafe.Pointer
	}
	count := source.Len()
	entries := make([]entry, 0, count)
	key, items := reflect.New(p.key.of), reflect.MakeSlice(p.items, count, count)
	for each := source.MapRange(); each.Next(); {
		key.Elem().SetIterKey(each)
		items.Index(len(entries)).SetIterValue(each)
		entries = append(entries, entry{nameOf(p.key, key.UnsafePointer()), p.itemAt(items.UnsafePointer(), len(entries))})
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	out = append(out, '{')
	for _, entry := range entries {
		if out = appendQuoted(out, entry.name); out == nil {
			return nil
		}
		if out = write(append(out, ':'), p.item, entry.item, depth+1); out == nil {
			return nil
		}
		out = append(out, ',')
	}
	return finish(out, '}')
}

func nameOf(p *plan, key unsafe.Pointer) string {
	if p.shape == text {
		return *(*string)(key)
	}
	return string(writeInteger(make([]byte, 0, 20), p, key))
}

func writeStruct(out []byte, p *plan, value unsafe.Pointer, depth int) []byte {
	out = append(out, '{')
	for index := range p.members {
		member := &p.members[index]
		field := unsafe.Add(value, member.offset)
		if member.omitEmpty && isEmpty(member.plan, field) {
			continue
		}
		// The commonest type saves a call.
		if out = member.label.appendTo(out); member.plan.shape == text {
			out = appendQuoted(out, *(*string)(field))
		} else {
			out = write(out, member.plan, field, depth+1)
		}
		if out == nil {
			return nil
		}
		out = append(out, ',')
	}
	return finish(out, '}')
}

// isEmpty is what `omitempty` asks. An unusual value is not, so that writing it declines.
func isEmpty(p *plan, value unsafe.Pointer) bool {
	switch p.shape {
	case boolean, signed, unsigned:
		return bitsOf(p, value) == 0
	case float:
		return floatOf(p, value) == 0
	case text, number:
		return *(*string)(value) == ""
	case dynamic, pointer:
		return isNil(value)
	case blob, slice:
		return (*sliceHeader)(value).length == 0
	case array:
		return p.length == 0
	case mapping, object:
		return mapAt(p, value).Len() == 0
	}
	return false
}

// mapAt is sound because a map is one pointer. Giving reflect a copy of it lets the value that
// holds the map stay on its caller's stack.
func mapAt(p *plan, value unsafe.Pointer) reflect.Value {
	entries := *(*unsafe.Pointer)(value)
	return reflect.NewAt(p.of, unsafe.Pointer(&entries)).Elem()
}
