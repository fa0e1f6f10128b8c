package fastjson

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
)

// wipe zeroes all that a value refers to.
func wipe(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		wipe(value.Elem())
	case reflect.Slice, reflect.Array:
		for _, item := range value.Seq2() {
			wipe(item)
		}
	case reflect.Map:
		value.Clear()
	case reflect.Struct:
		for field, member := range value.Fields() {
			if field.IsExported() || field.Anonymous {
				wipe(member)
			}
		}
	}
	if value.CanSet() {
		value.SetZero()
	}
}

func TestACloneEqualsASecondDecodingAndOutlastsItsOriginal(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(7, 8))}
	var clones share
	for range 5000 {
		of := d.kind(d.IntN(4))
		text := reference(d.value(of, 5))
		original, clone, want := reflect.New(of), reflect.New(of), reflect.New(of)
		if json.Unmarshal(text, original.Interface()) != nil || json.Unmarshal(text, want.Interface()) != nil {
			continue
		}
		clone.Elem().Set(original.Elem())
		taken := unshare(planOf(of), clone.UnsafePointer(), 0)
		clones.count(taken)
		if wipe(original); taken && !reflect.DeepEqual(clone.Interface(), want.Interface()) {
			t.Fatalf("a clone of %s as %v became %#v", text, of, clone.Elem())
		}
	}
	clones.expectAtLeast(t, "clones", 50)
}
