package weir

import (
	"errors"
	"fmt"
	"reflect"
)

// ErrDelete, returned by an aggregator or reducer, deletes its row. It is no failure.
var ErrDelete = errors.New("delete the row")

// Aggregator folds values V into an accumulator A. Only Add is required. The accumulator is
// stored as JSON between batches, so it must keep all that matters in exported fields.
type Aggregator[A, V any] struct {
	// Initial defaults to A's zero value.
	Initial func() A
	Add     func(c *Context, total *A, value V) error
	// Subtract is needed for a table.
	Subtract func(c *Context, total *A, value V) error
	// Merge is needed for sessions.
	Merge func(c *Context, total *A, other A) error
	// Finish makes a result that differs from the accumulator.
	Finish func(c *Context, total A) (any, error)
	// Version is stored with each accumulator. Migrate converts those of other versions.
	Version uint32
	Migrate func(version uint32, stored []byte) (A, error)
}

// Reducer folds values into a value of the same type, starting from the first.
type Reducer[V any] struct {
	Add      func(c *Context, total, value V) (V, error)
	Subtract func(c *Context, total, value V) (V, error)
	Version  uint32
	Migrate  func(version uint32, stored []byte) (V, error)
}

// Aggregate registers an aggregator for `aggregate` and `cogroup`.
func Aggregate[A, V any](name string, aggregator Aggregator[A, V]) {
	registerFold(name, "aggregator", typedFold[A, V]{Aggregator: aggregator})
}

// Reduce registers a reducer for `reduce`.
func Reduce[V any](name string, reducer Reducer[V]) {
	inPlace := func(step func(*Context, V, V) (V, error)) func(*Context, *V, V) error {
		if step == nil {
			return nil
		}
		return func(c *Context, total *V, value V) (err error) {
			*total, err = step(c, *total, value)
			return err
		}
	}
	add := inPlace(reducer.Add)
	aggregator := Aggregator[V, V]{Add: add, Subtract: inPlace(reducer.Subtract), Merge: add, Version: reducer.Version, Migrate: reducer.Migrate}
	registerFold(name, "reducer", typedFold[V, V]{aggregator, func(first V) V { return first }})
}

func registerFold[A, V any](name, kind string, fold typedFold[A, V]) {
	if fold.Add == nil {
		panic("weir: " + name + " has no Add")
	}
	register(definition{name: name, kind: kind, version: fold.Version, body: foldBody(fold), traits: traitsOf(map[string]bool{
		"needs-value": !takesNull[V](),
		"subtract":    fold.Subtract != nil,
		"merge":       fold.Merge != nil,
		"finish":      fold.Finish != nil,
		"migrate":     fold.Migrate != nil,
		"check":       true,
	})})
}

// A slot holds one accumulator: absent, still encoded, or decoded.
type slot struct {
	encoded []byte
	decoded accumulator
}

// An accumulator is a *held, with its type hidden.
type accumulator interface {
	encode(*scratch, encoding) []byte
	isNil() bool
}

type held[A any] struct{ total A }

func (h *held[A]) encode(s *scratch, as encoding) []byte {
	return encodeBriefly(s, "accumulator", h.total, as)
}

func (h *held[A]) isNil() bool {
	switch total := reflect.ValueOf(&h.total).Elem(); total.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return total.IsNil()
	}
	return false
}

func (s *slot) isAbsent() bool { return s.encoded == nil && s.decoded == nil }

// bytes lasts until the context's scratch is used again.
func (s *slot) bytes(c *Context, as encoding) []byte {
	if s.decoded == nil {
		return s.encoded
	}
	return s.decoded.encode(&c.scratch, as)
}

type foldBody interface {
	stateEncoding(*node) encoding
	add(*Context, *slot) error
	subtract(*Context, *slot) error
	merge(c *Context, into, other *slot) error
	finish(*Context, *slot) ([]byte, error)
	check(*Context, *slot)
	migrate(c *Context, version uint32, stored []byte) ([]byte, error)
}

type typedFold[A, V any] struct {
	Aggregator[A, V]
	// Only a reducer has this.
	fromValue func(V) A
}

func (f typedFold[A, V]) stateEncoding(n *node) encoding {
	if f.Finish != nil {
		return asJSON
	}
	return n.Output.Value
}

// open decodes a slot, or starts an absent one. A cogroup's functions may differ in their types.
func (f typedFold[A, V]) open(c *Context, s *slot) *A {
	if opened, ok := s.decoded.(*held[A]); ok {
		return &opened.total
	}
	opened, as := new(held[A]), f.stateEncoding(c.node)
	if stored := s.bytes(c, as); stored != nil {
		opened.total = decodeState[A]("accumulator", stored, as)
	} else if f.Initial != nil {
		opened.total = f.Initial()
	}
	*s = slot{decoded: opened}
	return &opened.total
}

func (f typedFold[A, V]) add(c *Context, s *slot) error {
	value := stepValue[V](c)
	if s.isAbsent() && f.fromValue != nil {
		s.decoded = &held[A]{f.fromValue(value)}
		return nil
	}
	return f.Add(c, f.open(c, s), value)
}

func (f typedFold[A, V]) subtract(c *Context, s *slot) error {
	if s.isAbsent() {
		return nil
	}
	return f.Subtract(c, f.open(c, s), stepValue[V](c))
}

func (f typedFold[A, V]) merge(c *Context, into, other *slot) error {
	if other.isAbsent() {
		return nil
	}
	if into.isAbsent() && f.fromValue != nil {
		*into = *other
		return nil
	}
	return f.Merge(c, f.open(c, into), *f.open(c, other))
}

func (f typedFold[A, V]) finish(c *Context, s *slot) ([]byte, error) {
	if s.isAbsent() || f.Finish == nil {
		return s.bytes(c, c.node.Output.Value), nil
	}
	result, err := f.Finish(c, *f.open(c, s))
	return encodeUnless(err, c, "result", result, c.node.Output.Value)
}

func (f typedFold[A, V]) check(c *Context, s *slot) {
	if !s.isAbsent() {
		f.open(c, s)
	}
}

func (f typedFold[A, V]) migrate(c *Context, version uint32, stored []byte) ([]byte, error) {
	if f.Migrate == nil {
		return nil, fmt.Errorf("the stored state has version %d, and the function has no Migrate", version)
	}
	total, err := f.Migrate(version, append([]byte{}, stored...))
	return encodeUnless(err, c, "accumulator", total, f.stateEncoding(c.node))
}
