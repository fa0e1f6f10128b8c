package weir

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

type item struct {
	Name  string `json:"name"`
	Count int8   `json:"count"`
	Tags  []string
}

// expectAsEncodingJSON compares values and errors with those of the path that has no short cuts.
func expectAsEncodingJSON[T any](t *testing.T) {
	t.Helper()
	for _, cell := range []string{
		``, `null`, `1`, `1.5`, `"a"`, `"\ud800"`, "\"\xff\"", `[1,2]`, `1 2`, `{"name":"a","count":1,"Tags":["b"]}`,
		`{"name":"a","count":128}`, `{"name":"a","other":1}`, `{"name":"a"`, `{"Tags":["a"],"tags":[null]}`, `{"n\u0061me":"a"}`,
	} {
		for _, from := range []encoding{asJSON, asString, "bytes"} {
			for _, whole := range []bool{false, true} {
				var want T
				wantErr := decodeInto(&want, []byte(cell), from, reflect.TypeFor[T](), whole)
				got, err := decodeCell[T]([]byte(cell), from, whole)
				expect(t, []any{cell, got, fmt.Sprint(err)}, []any{cell, want, fmt.Sprint(wantErr)})
			}
		}
	}
}

func TestDecodingGivesTheValuesAndErrorsOfEncodingJSON(t *testing.T) {
	expectAsEncodingJSON[item](t)
	expectAsEncodingJSON[*item](t)
	expectAsEncodingJSON[string](t)
	expectAsEncodingJSON[int](t)
	expectAsEncodingJSON[any](t)
	expectAsEncodingJSON[json.RawMessage](t)
}

func TestWhatTheFastPathDeclinesIsWrittenByEncodingJSON(t *testing.T) {
	expect(t, string(encode("value", []any{"<", json.RawMessage("[ 1 ]")}, asJSON)), `["<",[1]]`)
	expect(t, encode("value", json.RawMessage("null"), asJSON), []byte(nil))
	for _, value := range []any{[]float64{1, math.NaN()}, make(chan int), json.Number("x"), time.Unix(1e12, 0)} {
		_, want := json.Marshal(value)
		err := guard(func() error { encode("value", value, asJSON); return nil })
		expect(t, fmt.Sprint(err), "the value cannot be written: "+want.Error())
	}
}

func TestBytesAreWrittenAsTheyAre(t *testing.T) {
	var cells [][]byte
	for _, value := range []any{[]byte(nil), []byte{}, []byte("null"), "null", new(any), new(any("a")), nil} {
		cells = append(cells, encode("value", value, "bytes"))
	}
	expect(t, cells, [][]byte{nil, {}, []byte("null"), []byte("null"), nil, []byte("a"), nil})
}

func TestAnOrdinaryRecordAllocatesOnlyWhatItHolds(t *testing.T) {
	cell, room := []byte(`{"name":"a","count":1,"Tags":["b","c"]}`), new(scratch)
	allocations := testing.AllocsPerRun(10, func() { encodeBriefly(room, "value", decode[item]("value", cell, asJSON), asJSON) })
	// One for all the strings, and one for the slice.
	expect(t, allocations, 2.0)
}

func TestRowsThatShareRoomKeepTheirOwnCells(t *testing.T) {
	texts := []string{"a", strings.Repeat("b", 1000), "fail", "", "c"}
	for range 2 {
		cells, failures := eachCell(nil, nil, len(texts), func(c *Context, row int) ([]byte, error) {
			cell := encodeBriefly(&c.scratch, "value", texts[row], asString)
			if texts[row] == "fail" {
				panic("asked to")
			}
			return cell, nil
		})
		expect(t, cells.cells(), [][]byte{[]byte("a"), []byte(texts[1]), nil, {}, []byte("c")})
		expect(t, len(failures), 1)
	}
}
