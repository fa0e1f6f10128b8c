package weir

import "unsafe"

// The host copies a call's arguments into memory that it gets from cabi_realloc. A collection at
// that moment would read the clock, which the component model forbids there. So this memory lies
// outside Go's heap, and is reused by the next call.

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

var (
	arenaStart, arenaNext, arenaEnd uintptr
	// The WASI adapter allocates before Go has started, and keeps what it gets.
	hasStarted bool
	// What the host may still read: it knows these only by their addresses.
	lent []unsafe.Pointer
)

func init() { hasStarted = true }

//lint:ignore U1000 The host calls it.
//go:wasmexport cabi_realloc
//go:nosplit
func realloc(old, oldSize, align, size uint32) uint32 {
	if !hasStarted {
		return uint32(uintptr(sbrk(uintptr(size))))
	}
	start := (arenaNext + uintptr(align) - 1) &^ (uintptr(align) - 1)
	if arenaEnd == 0 || start+uintptr(size) > arenaEnd {
		// The old arena may be in use, so it is left behind. Doubling bounds the waste.
		length := max(2*(arenaEnd-arenaStart), 2*uintptr(size), 1<<20)
		if start = uintptr(sbrk(length)); start == 0 {
			panic("out of memory")
		}
		arenaStart, arenaEnd = start, start+length
	}
	arenaNext = start + uintptr(size)
	if kept := min(oldSize, size); kept > 0 {
		copy(view[byte](list{uint32(start), kept}), view[byte](list{old, kept}))
	}
	return uint32(start)
}

// A list is a WIT list or string as memory holds it.
type list struct{ address, length uint32 }

// at is sound for an address from the host, which has laid a T out there for this call.
func at[T any](address uint32) *T { return (*T)(unsafe.Add(nil, uintptr(address))) }

// view is sound for the same reason, until the call ends.
func view[T any](items list) []T {
	if items.length == 0 {
		return nil
	}
	return unsafe.Slice(at[T](items.address), items.length)
}

// lend is sound because storing the pointer moves the items to the heap, where nothing moves,
// and keeps them there until the next call.
func lend[T any](items []T) list {
	if len(items) == 0 {
		return list{8, 0}
	}
	pointer := unsafe.Pointer(&items[0])
	lent = append(lent, pointer)
	return list{uint32(uintptr(pointer)), uint32(len(items))}
}

func lendOne[T any](item T) uint32 { return lend([]T{item}).address }

// serve frames an export. The host has read the last result, and reads this one before it
// allocates again.
func serve[T any](work func() T) uint32 {
	clear(lent)
	lent = lent[:0]
	result := work()
	sendReport()
	arenaNext = arenaStart
	return lendOne(result)
}
