// Package fastjson reads and writes ordinary JSON for ordinary types, with the results of
// encoding/json. It declines all else, every error included, and its caller then turns to
// encoding/json. It runs none of a type's own methods, so a declined attempt leaves no trace.
//
// Go's WebAssembly pays dearly for each call and each jump, and encoding/json makes several for
// every byte. Here a type is studied once, and text is taken eight bytes at a time.
//
// Functions that take a plan and an unsafe.Pointer share one rule, which makes their casts sound:
// the pointer is to a value of the plan's type. It starts as a *T with the plan of T, and moves
// only by the offsets and sizes that reflect gave for that type.
package fastjson

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// Anything deeper is declined, which also ends the writing of a cyclic value.
const maxDepth = 64

type shape uint8

const (
	unusual shape = iota // left to encoding/json
	boolean
	signed
	unsigned
	float
	text
	number  // json.Number
	instant // time.Time
	blob    // []byte, as base64
	dynamic // any
	object  // map[string]any, which is common enough to be spared reflect
	pointer
	slice
	array
	mapping
	structure
)

// A plan says how values of one type are read and written.
type plan struct {
	shape shape
	of    reflect.Type
	size  uintptr
	// What a pointer, slice, array or map holds, and a map's key.
	item, key *plan
	// For a map, the type of a slice of its items.
	items reflect.Type
	// An array's length.
	length  int
	members []member
}

// A sliceHeader is the layout of every slice.
type sliceHeader struct {
	items            unsafe.Pointer
	length, capacity int
}

var (
	// Natively, a plugin's tests may run in parallel.
	plansLock sync.Mutex
	plans     = map[reflect.Type]*plan{}
	// Finished plans, placed by their type's address. This spares most records the lock and the map.
	recent [251]atomic.Pointer[plan]
)

func planOf(of reflect.Type) *plan {
	place := &recent[reflect.ValueOf(of).Pointer()%uintptr(len(recent))]
	p := place.Load()
	if p == nil || p.of != of {
		plansLock.Lock()
		p = study(of)
		plansLock.Unlock()
		place.Store(p)
	}
	return p
}

func study(of reflect.Type) *plan {
	if p, known := plans[of]; known {
		return p
	}
	// A type that holds itself finds this plan while it is still being filled in.
	p := &plan{shape: shapeOf(of), of: of, size: of.Size()}
	plans[of] = p
	switch p.shape {
	case pointer, slice:
		p.item = study(of.Elem())
	case array:
		p.item, p.length = study(of.Elem()), of.Len()
	case mapping:
		p.item, p.key, p.items = study(of.Elem()), study(of.Key()), reflect.SliceOf(of.Elem())
	case structure:
		if !p.addMembers(of, 0) {
			p.shape = unusual
		}
	}
	// Declining at once spares such a type half a reading before each whole one.
	if p.item != nil && p.item.shape == unusual || slices.ContainsFunc(p.members, member.isUnusual) {
		p.shape = unusual
	}
	return p
}

func shapeOf(of reflect.Type) shape {
	switch {
	case of == reflect.TypeFor[time.Time]():
		return instant
	case of == reflect.TypeFor[json.Number]():
		return number
	case of == reflect.TypeFor[map[string]any]():
		return object
	case hasOwnForm(of):
		return unusual
	}
	switch of.Kind() {
	case reflect.Bool:
		return boolean
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return signed
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return unsigned
	case reflect.Float32, reflect.Float64:
		return float
	case reflect.String:
		return text
	case reflect.Array:
		return array
	case reflect.Struct:
		return structure
	case reflect.Interface:
		if of.NumMethod() == 0 {
			return dynamic
		}
	case reflect.Pointer:
		// A named pointer hides its target's methods from encoding/json's decoder alone.
		if of.Name() == "" {
			return pointer
		}
	case reflect.Slice:
		if of.Elem().Kind() != reflect.Uint8 {
			return slice
		}
		if !hasOwnForm(of.Elem()) {
			return blob
		}
	case reflect.Map:
		if slices.Contains([]shape{text, signed, unsigned}, shapeOf(of.Key())) {
			return mapping
		}
	}
	return unusual
}

// hasOwnForm reports a type with methods that encoding/json would call.
func hasOwnForm(of reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler](),
		reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}, reflect.PointerTo(of).Implements)
}

// isReference reports a type that can be nil.
func (p *plan) isReference() bool {
	return 1<<p.shape&(1<<blob|1<<dynamic|1<<pointer|1<<slice|1<<mapping|1<<object) != 0
}

// isNil is sound for a reference: each starts with a pointer, which is nil just when it is.
func isNil(value unsafe.Pointer) bool { return *(*unsafe.Pointer)(value) == nil }

// itemAt is sound for an index within the array or slice whose items start at first.
func (p *plan) itemAt(first unsafe.Pointer, index int) unsafe.Pointer {
	return unsafe.Add(first, uintptr(index)*p.item.size)
}
