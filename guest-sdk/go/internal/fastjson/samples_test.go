package fastjson

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Types, values and texts for the comparison with encoding/json.

type (
	order struct {
		ID       string `json:"id"`
		Amount   int64  `json:"amount"`
		Discount *float64
		Tags     []string  `json:"tags,omitempty"`
		PlacedAt time.Time `json:"placed_at"`
		Lines    []line    `json:"lines_of_this_order_in_full"`
		Ignored  chan int  `json:"-"`
		hidden   int
	}
	line struct {
		Kind   word
		Counts map[word]uint16
	}
	tree struct {
		Size     int8
		Children []tree
		Next     *tree
	}
	extended struct {
		First bool
		line
		Last [2]float32
	}
	word  string
	octet uint8

	shouted     string
	readOnly    uint8
	writeOnly   struct{ N int }
	timePointer *time.Time
)

func (s shouted) MarshalText() ([]byte, error)  { return []byte(strings.ToUpper(string(s))), nil }
func (r *readOnly) UnmarshalJSON([]byte) error  { *r = 7; return nil }
func (*writeOnly) MarshalJSON() ([]byte, error) { return []byte("7"), nil }

func typesOf(values ...any) (types []reflect.Type) {
	for _, value := range values {
		types = append(types, reflect.TypeOf(value))
	}
	return types
}

var ordinaryTypes = append(typesOf(
	false, 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
	float32(0), 0.0, "", word(""), json.Number(""), time.Time{}, []byte{}, []octet{}, [3]byte{}, [0]int{},
	[]string{}, []int64{}, []float64{}, []struct{}{}, []any{}, map[string]any{}, map[int8]string{},
	map[uint64][]int{}, new(*int), order{hidden: 0}, tree{}, extended{},
), reflect.TypeFor[any]())

var unusualTypes = append(typesOf(
	shouted(""), readOnly(0), []readOnly{}, writeOnly{}, &writeOnly{}, timePointer(nil), map[shouted]int{},
	map[json.Number]int{}, map[bool]int{}, json.RawMessage{}, netip.Addr{}, uintptr(0), 1i, []func(){},
	struct{ time.Time }{}, struct{ *tree }{}, struct{ word }{},
	struct {
		line
		Kind int
	}{},
	struct {
		line `json:"inner"`
	}{},
), reflect.TypeFor[fmt.Stringer]())

// dice make seeded choices.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// kind builds a type from the ordinary ones, and now and then from the unusual.
func (d dice) kind(depth int) reflect.Type {
	switch choice := d.IntN(12); {
	case depth == 0 && choice == 0:
		return pick(d, unusualTypes...)
	case depth == 0 || choice < 2:
		return pick(d, ordinaryTypes...)
	case choice == 2:
		return reflect.PointerTo(d.kind(depth - 1))
	case choice == 3:
		return reflect.SliceOf(d.kind(depth - 1))
	case choice == 4:
		return reflect.ArrayOf(d.IntN(3), d.kind(depth-1))
	case choice == 5:
		return reflect.MapOf(pick(d, typesOf("", word(""), 0, uint8(0))...), d.kind(depth-1))
	}
	var fields []reflect.StructField
	for index := range d.IntN(5) {
		name := strings.Repeat("k", d.IntN(26))
		if d.IntN(10) == 0 {
			name = pick(d, "-", "f0", "F1", "s", "S", "é", "a b", "a'b", "<", "$.@-_")
		}
		options := pick(d, "", ",omitempty")
		if d.IntN(30) == 0 {
			options = pick(d, ",", ",string", ",omitzero", ",omitempty,string", ",other")
		}
		tag := reflect.StructTag(fmt.Sprintf("json:%q", name+options))
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", index), Type: d.kind(depth - 1), Tag: tag})
	}
	return reflect.StructOf(fields)
}

func (d dice) text() string {
	var text strings.Builder
	for range d.IntN(4) {
		text.WriteString(strings.Repeat("x", pick(d, d.IntN(10), d.IntN(10), d.IntN(10), d.IntN(300))))
		if d.IntN(3) == 0 {
			text.WriteString(pick(d, string(rune(d.IntN(0x82))), `"`, `\`, "/", "<&>", "é", "\u2028", "\u2029", "\ufffd", "😀"))
		}
	}
	if d.IntN(50) == 0 {
		text.WriteString(pick(d, "\xff", "\xc3", "\xed\xa0\x80"))
	}
	return text.String()
}

func (d dice) float() float64 {
	edge := pick(d, 0, 1e-6, 1e-7, 1e-10, 1e21, float64(float32(1e-6)), float64(float32(1e21)), math.MaxFloat32, math.Inf(1))
	size := pick(d, edge, math.Nextafter(edge, 0), float64(d.IntN(1e5))/100, d.ExpFloat64(), math.Float64frombits(d.Uint64()))
	return pick(d, size, -size)
}

// value gives the zero value where it knows no other.
func (d dice) value(of reflect.Type, depth int) reflect.Value {
	value := reflect.New(of).Elem()
	if depth == 0 || d.IntN(8) == 0 {
		return value
	}
	bits := pick(d, d.Uint64(), math.MaxUint64, 1<<63) >> pick(d, 0, 1, 32, 48, 56, d.IntN(64))
	switch kind := of.Kind(); {
	case of == reflect.TypeFor[time.Time]():
		zone := pick(d, time.UTC, time.UTC, time.FixedZone("", 60*(d.IntN(3000)-1500)))
		value.Set(reflect.ValueOf(time.Unix(d.Int64N(3e11), pick(d, 0, d.Int64N(1e9))).In(zone)))
	case of == reflect.TypeFor[json.Number]():
		value.SetString(pick(d, numerals...))
	case kind == reflect.Bool:
		value.SetBool(true)
	case value.CanInt():
		value.SetInt(int64(bits))
	case value.CanUint():
		value.SetUint(bits)
	case value.CanFloat():
		value.SetFloat(d.float())
	case kind == reflect.String:
		value.SetString(d.text())
	case kind == reflect.Interface && of.NumMethod() == 0:
		value.Set(d.value(pick(d, d.kind(0), reflect.TypeFor[map[string]any]()), depth-1))
	case kind == reflect.Pointer:
		value.Set(d.value(of.Elem(), depth-1).Addr())
	case kind == reflect.Slice, kind == reflect.Array:
		if count := pick(d, 0, 1, 2, d.IntN(12)); kind == reflect.Slice {
			value.Set(reflect.MakeSlice(of, count, count))
		}
		for _, item := range value.Seq2() {
			item.Set(d.value(of.Elem(), depth-1))
		}
	case kind == reflect.Map:
		value.Set(reflect.MakeMap(of))
		for range d.IntN(4) {
			value.SetMapIndex(d.value(of.Key(), 1), d.value(of.Elem(), depth-1))
		}
	case kind == reflect.Struct:
		for field, member := range value.Fields() {
			if member.CanSet() {
				member.Set(d.value(field.Type, depth-1))
			}
		}
	}
	return value
}

var numerals = strings.Fields(`0 -0 1 -1 01 -01 +1 - 1. .5 1.0 1.50 1e2 1E+2 1e-2 1e 1e+ 0x1 1_0 1e39 1e999 1e-999
	127 128 -128 -129 255 256 32768 65536 2147483648 4294967296 9223372036854775807 9223372036854775808
	-9223372036854775808 -9223372036854775809 18446744073709551615 18446744073709551616 36893488147419103233
	184467440737095516160`)

var fragments = slices.Concat(numerals, []string{" ", "\t\r\n", "\f", "\x00", "\x1f", "\x7f", "\xff", "\xc3", "\xed\xa0\x80", "\ufeff"},
	strings.Fields(`null nul true false tru [ ] { } [] {} [null] [1,] [,1] {"a":1,} {"a"} {1:1} , : " "" "1" "AQ==" "AQ" é K ſ
	\ \" \\ \/ \b \f \n \r \t \' \x \u \u00e9 \u00E9 \u0000 \u00g0 \u+123 \ufffd \ud83d \ude00 \ud83d\ude00 \ud83d\u0041
	"other":[{"a":"\n"},-1.5e3,true], "2024-02-29T10:00:00+01:00" "2023-02-29T10:00:00Z"`))

// damage changes a text in one place, mostly at the edge of a token.
func (d dice) damage(text []byte) []byte {
	edges := []int{0, len(text), d.IntN(len(text) + 1)}
	for at, c := range text {
		if strings.IndexByte(`{}[],:"`, c) >= 0 {
			edges = append(edges, at, at+1)
		}
	}
	slices.Sort(edges)
	first := d.IntN(len(edges))
	start, end := edges[first], edges[min(first+d.IntN(4), len(edges)-1)]
	part := string(text[start:end])
	fragment := pick(d, fragments...)
	part = pick(d, fragment, fragment+part, " "+part, "", part+part, strings.ToUpper(part), string([]byte{byte(d.Uint32())}))
	return slices.Concat(text[:start], []byte(part), text[end:])
}
