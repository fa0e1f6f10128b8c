package fastjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// checkRead fails unless the text is declined or read as encoding/json reads it.
func checkRead(t *testing.T, of reflect.Type, text []byte, whole bool) (taken bool) {
	t.Helper()
	got, want := reflect.New(of), reflect.New(of)
	lent := bytes.Clone(text)
	if !decodeTo(got.UnsafePointer(), of, lent, whole) {
		return false
	}
	// A value that aliased its text would now change.
	clear(lent)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if whole {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(want.Interface()); err != nil || !json.Valid(text) || !utf8.Valid(text) {
		t.Fatalf("%v took %q, which should be refused: %v", of, text, err)
	}
	// Only their text tells 0 from -0.
	if !reflect.DeepEqual(got.Interface(), want.Interface()) || !bytes.Equal(reference(got.Elem()), reference(want.Elem())) {
		t.Fatalf("%v read %q\nas   %#v,\nwant %#v", of, text, got.Elem(), want.Elem())
	}
	return true
}

// reference gives nil where encoding/json fails.
func reference(value reflect.Value) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value.Interface()) != nil {
		return nil
	}
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}

// checkWrite fails unless the value is declined or written as encoding/json writes it.
func checkWrite(t *testing.T, value reflect.Value, room int) (taken bool) {
	t.Helper()
	const before = "before,"
	got := Append(append(make([]byte, 0, room), before...), value.Interface())
	if want := reference(value); got != nil && (want == nil || string(got) != before+string(want)) {
		t.Fatalf("%#v\ngave %q,\nwant %q", value, got, want)
	}
	return got != nil
}

// A share counts how often the fast path answered, since one that always declined would be equal too.
type share struct{ taken, all int }

func (s *share) count(taken bool) {
	if s.all++; taken {
		s.taken++
	}
}

func (s share) expectAtLeast(t *testing.T, what string, percent int) {
	t.Helper()
	t.Logf("took %d of %d %s", s.taken, s.all, what)
	if 100*s.taken < percent*s.all {
		t.Errorf("took less than %d%% of the %s", percent, what)
	}
}

func TestRandomTypesAndDamagedTextsAgreeWithEncodingJSON(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(1, 2))}
	var values, texts, damaged share
	for range 3000 {
		of := d.kind(d.IntN(4))
		var last []byte
		for range 4 {
			value := d.value(of, 5)
			values.count(checkWrite(t, value, pick(d, d.IntN(64), 4096)))
			text := reference(value)
			if text == nil {
				continue
			}
			texts.count(checkRead(t, of, text, true))
			checkRead(t, d.kind(1), text, false)
			// Two objects in one have members that come twice.
			if len(last) > 2 && last[0] == '{' && text[0] == '{' {
				checkRead(t, of, slices.Concat(last[:len(last)-1], []byte(","), text[1:]), false)
			}
			last = text
			for range 8 {
				changed := d.damage(text)
				damaged.count(checkRead(t, of, changed, d.IntN(2) == 0))
				checkRead(t, reflect.TypeFor[struct{}](), fmt.Appendf(nil, `{"skipped":%s}`, changed), false)
			}
		}
	}
	values.expectAtLeast(t, "values", 75)
	texts.expectAtLeast(t, "texts", 75)
	damaged.expectAtLeast(t, "damaged texts", 10)
}

var allTypes = slices.Concat(ordinaryTypes, unusualTypes)

func TestEveryFragmentAgreesInEveryType(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(3, 4))}
	for _, of := range allTypes {
		for _, fragment := range fragments {
			for _, frame := range []string{`%s`, `"%s"`, `"12345678%s12345678"`, `[%s]`, `{"%s":null}`, `{"%sind":"a"}`, `{"a":%s}`} {
				checkRead(t, of, fmt.Appendf(nil, frame, fragment), false)
			}
		}
		for range 200 {
			checkWrite(t, d.value(of, 3), 4096)
		}
	}
}

func TestAMemberThatComesTwiceAgreesInEveryType(t *testing.T) {
	values := strings.Fields(`null 1 "a" [] [1] [null] [1,2,3] {} {"1":"a"} {"Size":1} {"Next":{}}`)
	for _, of := range allTypes {
		holder := reflect.StructOf([]reflect.StructField{{Name: "A", Type: of}})
		for _, first := range values {
			for _, second := range values {
				checkRead(t, holder, fmt.Appendf(nil, `{"A":%s,"A":%s}`, first, second), false)
			}
		}
	}
}

func TestEveryByteAgreesAtEveryPlaceInAString(t *testing.T) {
	for size := 1; size <= 18; size++ {
		for at := range size {
			for c := range 256 {
				content := bytes.Repeat([]byte("#"), size)
				content[at] = byte(c)
				written := checkWrite(t, reflect.ValueOf(string(content)), 64)
				read := checkRead(t, reflect.TypeFor[string](), fmt.Appendf(nil, `"%s"`, content), false)
				if written != (c < 0x80) || read != (' ' <= c && c < 0x80 && c != '"' && c != '\\') {
					t.Fatalf("%q: written is %v, and read is %v", content, written, read)
				}
			}
		}
	}
}

const anOrder = ` { "ID" : "\u00e9\n😀", "amount": -5, "discount": 1.5e1, "unknown": [{"a": null}], "tags": ["a", "b", "c", "d", "e"],
	"placed_at": "2024-02-29T10:00:00.5Z", "lines_of_this_order_in_full": [{"Kind": "k", "Counts": {"x": 1}}] } `

func TestAnEverydayRecordIsNotDeclined(t *testing.T) {
	value, ok := Decode[order]([]byte(anOrder), false)
	if !ok || !checkRead(t, reflect.TypeOf(value), []byte(anOrder), false) || !checkWrite(t, reflect.ValueOf(value), 0) {
		t.Error("it was declined")
	}
	if cap(value.Tags) != len(value.Tags) {
		t.Error("two appends to its tags would overwrite each other")
	}
}

func TestOnlyUnusualTypesHaveNoPlan(t *testing.T) {
	for index, of := range allTypes {
		if isUnusual := planOf(reflect.SliceOf(of)).shape == unusual; isUnusual != (index >= len(ordinaryTypes)) {
			t.Errorf("a slice of %v: unusual is %v", of, isUnusual)
		}
	}
}

func TestDepthAndCyclesAreDeclined(t *testing.T) {
	const depth = 20_000
	arrays := strings.Repeat("[", depth) + strings.Repeat("]", depth)
	objects := strings.Repeat(`{"Next":`, depth) + "null" + strings.Repeat("}", depth)
	for _, of := range typesOf(tree{}, []any{}, map[string]any{}, struct{}{}) {
		for _, text := range []string{arrays, objects, `{"a":` + arrays + "}"} {
			if checkRead(t, of, []byte(text), false) {
				t.Errorf("%v took %.20s", of, text)
			}
		}
	}
	ring, loop := &tree{}, map[string]any{}
	ring.Next, loop["a"], loop["b"] = ring, loop, loop
	if Append([]byte{}, ring) != nil || Append([]byte{}, loop) != nil {
		t.Error("a cycle was written")
	}
}

// Run it with `go test -fuzz . ./internal/fastjson`.
func FuzzAgreesWithEncodingJSON(f *testing.F) {
	d := dice{rand.New(rand.NewPCG(5, 6))}
	for index, of := range allTypes {
		f.Add(uint8(index), reference(d.value(of, 4)), false)
	}
	f.Add(uint8(slices.Index(allTypes, reflect.TypeFor[order]())), []byte(anOrder), false)
	f.Fuzz(func(t *testing.T, index uint8, text []byte, whole bool) {
		of := allTypes[int(index)%len(allTypes)]
		checkRead(t, of, text, whole)
		checkWrite(t, reflect.ValueOf(string(text)), 4096)
		if value := reflect.New(of); json.Unmarshal(text, value.Interface()) == nil {
			checkWrite(t, value.Elem(), len(text))
		}
	})
}
