package fastjson

import (
	"bytes"
	"reflect"
	"unsafe"
)

// Clone takes a value just as it was decoded, and gives what decoding it again would: an equal value
// that shares nothing changeable with it. It declines maps and interfaces that are not nil.
func Clone[T any](value T) (clone T, ok bool) {
	ok = unshare(planOf(reflect.TypeFor[T]()), unsafe.Pointer(&value), 0)
	return value, ok
}

// unshare replaces all that a value refers to with copies.
func unshare(p *plan, value unsafe.Pointer, depth int) bool {
	if depth > maxDepth {
		return false
	}
	if p.isReference() && isNil(value) {
		return true
	}
	switch p.shape {
	case unusual, dynamic, object, mapping:
		return false
	case blob:
		*(*[]byte)(value) = bytes.Clone(*(*[]byte)(value))
	case pointer:
		item := reflect.New(p.item.of)
		item.Elem().Set(reflect.NewAt(p.item.of, *(*unsafe.Pointer)(value)).Elem())
		*(*unsafe.Pointer)(value) = item.UnsafePointer()
		return unshare(p.item, item.UnsafePointer(), depth+1)
	case slice:
		header := (*sliceHeader)(value)
		if header.capacity = header.length; header.length > 0 {
			header.items = grown(p, *header).items
		}
		return unshareItems(p, header.items, header.length, depth)
	case array:
		return unshareItems(p, value, p.length, depth)
	case structure:
		for index := range p.members {
			if member := &p.members[index]; !unshare(member.plan, unsafe.Add(value, member.offset), depth+1) {
				return false
			}
		}
	}
	return true
}

func unshareItems(p *plan, first unsafe.Pointer, count, depth int) bool {
	for index := range count {
		if !unshare(p.item, p.itemAt(first, index), depth+1) {
			return false
		}
	}
	return true
}
