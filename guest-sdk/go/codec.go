package weir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"unicode/utf8"

	"weir/internal/fastjson"
)

type encoding string

const (
	asJSON   encoding = "json"
	asString encoding = "string"
)

// takesNull reports whether a parameter of type T receives nulls.
func takesNull[T any]() bool { return reflect.TypeFor[T]().Kind() == reflect.Pointer }

// decode fails the record if the cell does not fit. The result never aliases the cell.
func decode[T any](what string, cell []byte, from encoding) (value T) {
	if cell == nil {
		if !takesNull[T]() {
			fail(fmt.Errorf("the %s is null, which %v cannot hold", what, reflect.TypeFor[T]()))
		}
		return value
	}
	value, err := decodeCell[T](cell, from, false)
	if err != nil {
		fail(fmt.Errorf("the %s does not fit %v: %w", what, reflect.TypeFor[T](), err))
	}
	return value
}

// decodeState reads a function's own stored value. It will be written back, so T must ignore none
// of it. The message starts with the words that make weir halt, whatever on_error says.
func decodeState[T any](what string, cell []byte, from encoding) (value T) {
	value, err := decodeCell[T](cell, from, true)
	if err != nil {
		const advice = "if its type has changed, raise the function's Version and add Migrate"
		fail(fmt.Errorf("stored state does not fit: cannot read the %s as %v: %w; %s", what, reflect.TypeFor[T](), err, advice))
	}
	return value
}

// decodeCell tries the quick ways first. They take only what decodeInto would, with its result.
func decodeCell[T any](cell []byte, from encoding, whole bool) (value T, err error) {
	if from == asJSON {
		if value, ok := fastjson.Decode[T](cell, whole); ok {
			return value, nil
		}
	} else if text, ok := any(&value).(*string); ok && utf8.Valid(cell) {
		*text = string(cell)
		return value, nil
	}
	// This one escapes to the heap, which the quick ways should not pay for.
	target := new(T)
	err = decodeInto(target, cell, from, reflect.TypeFor[T](), whole)
	return *target, err
}

func decodeInto(target any, cell []byte, from encoding, kind reflect.Type, whole bool) error {
	if from == asJSON || from == asString {
		// encoding/json would quietly replace what is not UTF-8.
		if !utf8.Valid(cell) {
			return errors.New("it is not UTF-8")
		}
	}
	if from != asJSON && setRaw(reflect.ValueOf(target).Elem(), cell, from) {
		return nil
	}
	if whole || holdsAny(kind) {
		return unmarshalExactly(cell, target, whole)
	}
	return json.Unmarshal(cell, target)
}

// setRaw stores a cell that is not JSON in a string, a byte slice, an any, or a pointer to one.
func setRaw(target reflect.Value, cell []byte, from encoding) bool {
	switch {
	case target.Kind() == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return setRaw(target.Elem(), cell, from)
	case target.Kind() == reflect.String:
		target.SetString(string(cell))
	case isBytes(target.Type()):
		target.SetBytes(bytes.Clone(cell))
	case target.Type() == reflect.TypeFor[any]() && from == asString:
		target.Set(reflect.ValueOf(string(cell)))
	case target.Type() == reflect.TypeFor[any]():
		target.Set(reflect.ValueOf(bytes.Clone(cell)))
	default:
		return false
	}
	return true
}

func isBytes(kind reflect.Type) bool {
	return kind.Kind() == reflect.Slice && kind.Elem().Kind() == reflect.Uint8
}

// unmarshalExactly gives an any a json.Number, where a float64 would round large integers.
// With whole, it refuses a member that the target has no field for.
func unmarshalExactly(text []byte, target any, whole bool) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if whole {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(target); err != nil {
		return err
	}
	if _, err := decoder.Token(); err != io.EOF {
		return errors.New("there is more after the JSON value")
	}
	return nil
}

var typesHoldingAny = map[reflect.Type]bool{}

func holdsAny(kind reflect.Type) bool {
	holds, known := typesHoldingAny[kind]
	if !known {
		holds = findAny(kind, map[reflect.Type]bool{})
		typesHoldingAny[kind] = holds
	}
	return holds
}

func findAny(kind reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[kind] {
		return false
	}
	seen[kind] = true
	switch kind.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return findAny(kind.Elem(), seen)
	case reflect.Struct:
		for field := range kind.Fields() {
			if findAny(field.Type, seen) {
				return true
			}
		}
	}
	return kind.Kind() == reflect.Interface
}

// encode returns nil for a null, and fails the record if the value has no such form.
func encode[T any](what string, value T, to encoding) []byte {
	return encodeIn(make([]byte, 0, 64), what, value, to)
}

// encodeIn builds the cell in room, which is empty but not nil, as far as it fits.
func encodeIn[T any](room []byte, what string, value T, to encoding) []byte {
	if to != asJSON {
		if text, ok := any(value).(string); ok {
			return append(room, text...)
		}
		if cell, ok := encodeRaw(room, what, value, to); ok {
			return cell
		}
	}
	cell := fastjson.Append(room, value)
	if cell == nil {
		cell = marshal(room, what, value)
	}
	if string(cell) == "null" {
		return nil
	}
	return cell
}

// encodeRaw takes a string or a byte slice as it is, and gives false for what has to be JSON.
func encodeRaw(room []byte, what string, value any, to encoding) (cell []byte, ok bool) {
	switch raw := reflect.Indirect(reflect.ValueOf(value)); {
	case !raw.IsValid(), isBytes(raw.Type()) && raw.IsNil():
		return nil, true
	case raw.Kind() == reflect.String:
		return append(room, raw.String()...), true
	case isBytes(raw.Type()):
		return append(room, raw.Bytes()...), true
	case raw.Kind() == reflect.Interface:
		return encodeIn(room, what, raw.Interface(), to), true
	case to != asString:
		fail(fmt.Errorf("the %s is a %T, but the format `bytes` takes []byte or string", what, value))
	}
	return nil, false
}

func marshal(room []byte, what string, value any) []byte {
	text := bytes.NewBuffer(room)
	encoder := json.NewEncoder(text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		fail(fmt.Errorf("the %s cannot be written: %w", what, err))
	}
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}

// A scratch is room for one cell at a time, on its way into a column.
type scratch []byte

// encodeBriefly gives a cell that lasts until the scratch is used again.
func encodeBriefly[T any](s *scratch, what string, value T, to encoding) []byte {
	if *s == nil {
		*s = make(scratch, 0, 256)
	}
	cell := encodeIn(*s, what, value, to)
	if cap(cell) > cap(*s) {
		*s = cell[:0]
	}
	return cell
}

// encodeUnless briefly encodes what a function returned, unless it returned an error.
func encodeUnless[T any](err error, c *Context, what string, value T, to encoding) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return encodeBriefly(&c.scratch, what, value, to), nil
}
