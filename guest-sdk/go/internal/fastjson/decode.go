package fastjson

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strconv"
	"time"
	"unsafe"
)

// Decode gives what a json.Decoder with UseNumber would, and with whole also DisallowUnknownFields.
// It declines text that is not one JSON value in UTF-8. The value never aliases the text.
func Decode[T any](text []byte, whole bool) (value T, ok bool) {
	if !decodeTo(unsafe.Pointer(&value), reflect.TypeFor[T](), text, whole) {
		var zero T
		return zero, false
	}
	return value, true
}

func decodeTo(target unsafe.Pointer, of reflect.Type, text []byte, whole bool) bool {
	r := reader{text: text, whole: whole}
	return r.space(r.read(r.space(0), planOf(of), target, 0)) == len(text)
}

// read fills a target that started as zero. A member that comes twice may find it filled. Where
// encoding/json would then mix the two values, this declines.
func (r *reader) read(at int, p *plan, target unsafe.Pointer, depth int) int {
	if depth > maxDepth || p.shape == unusual || p.isReference() && !isNil(target) {
		return declined
	}
	if r.peek(at) == 'n' {
		return r.literal(at, "null")
	}
	switch p.shape {
	case boolean:
		*(*bool)(target) = r.peek(at) == 't'
		return r.literal(at, strconv.FormatBool(*(*bool)(target)))
	case signed, unsigned:
		return r.readInteger(at, p, target)
	case float:
		return r.readFloat(at, p, target)
	case text:
		*(*string)(target), at = r.anyString(at)
	case number:
		*(*json.Number)(target), at = r.readNumber(at)
	case instant:
		*(*time.Time)(target), at = r.readInstant(at)
	case blob:
		*(*[]byte)(target), at = r.readBlob(at)
	case dynamic:
		*(*any)(target), at = r.readAny(at, depth)
	case object:
		*(*map[string]any)(target), at = r.readObject(at, depth)
	case pointer:
		item := reflect.New(p.item.of).UnsafePointer()
		*(*unsafe.Pointer)(target) = item
		return r.read(at, p.item, item, depth+1)
	case slice:
		*(*sliceHeader)(target), at = r.readSlice(at, p, depth)
	case array:
		return r.readArray(at, p, target, depth)
	case mapping:
		// A map is one pointer.
		*(*unsafe.Pointer)(target), at = r.readMap(at, p, depth)
	case structure:
		return r.readStruct(at, p, target, depth)
	}
	return at
}

func (r *reader) readInteger(at int, p *plan, target unsafe.Pointer) int {
	largest := ^uint64(0) >> (64 - 8*p.size)
	isNegative := p.shape == signed && r.peek(at) == '-'
	if p.shape == signed {
		largest /= 2
	}
	if isNegative {
		at, largest = at+1, largest+1
	}
	value, at := r.magnitude(at)
	if value > largest {
		return declined
	}
	if isNegative {
		value = -value
	}
	switch p.size {
	case 8:
		*(*uint64)(target) = value
	case 4:
		*(*uint32)(target) = uint32(value)
	case 2:
		*(*uint16)(target) = uint16(value)
	default:
		*(*uint8)(target) = uint8(value)
	}
	return at
}

func (r *reader) readFloat(at int, p *plan, target unsafe.Pointer) int {
	end := r.number(at)
	if end == declined {
		return declined
	}
	value, err := strconv.ParseFloat(borrow(r.text[at:end]), 8*int(p.size))
	if err != nil {
		return declined
	}
	if p.size == 8 {
		*(*float64)(target) = value
	} else {
		*(*float32)(target) = float32(value)
	}
	return end
}

func (r *reader) readNumber(at int) (value json.Number, next int) {
	if next = r.number(at); next == declined {
		return "", declined
	}
	return json.Number(r.keep(at, next)), next
}

func (r *reader) readInstant(at int) (value time.Time, next int) {
	if _, next = r.plainString(at); next == declined || value.UnmarshalJSON(r.text[at:next]) != nil {
		return value, declined
	}
	return value, next
}

func (r *reader) readBlob(at int) (value []byte, next int) {
	content, next := r.plainString(at)
	value, err := base64.StdEncoding.DecodeString(content)
	if err != nil {
		return nil, declined
	}
	return value, next
}

func (r *reader) readAny(at, depth int) (value any, next int) {
	if depth > maxDepth {
		return nil, declined
	}
	var more bool
	switch r.peek(at) {
	case '"':
		return r.anyString(at)
	case '[':
		items := []any{}
		for at, more = r.open(at, '[', ']'); more; at, more = r.proceed(at, ']') {
			value, at = r.readAny(at, depth+1)
			items = append(items, value)
		}
		return items, at
	case '{':
		return r.readObject(at, depth)
	case 't':
		return true, r.literal(at, "true")
	case 'f':
		return false, r.literal(at, "false")
	case 'n':
		return nil, r.literal(at, "null")
	}
	return r.readNumber(at)
}

func (r *reader) readObject(at, depth int) (value map[string]any, next int) {
	value = map[string]any{}
	at, more := r.open(at, '{', '}')
	for ; more; at, more = r.proceed(at, '}') {
		name, end := r.anyString(at)
		value[name], at = r.readAny(r.colon(end), depth+1)
	}
	return value, at
}

func (r *reader) readSlice(at int, p *plan, depth int) (value sliceHeader, next int) {
	value.items = unsafe.Pointer(&noItems)
	at, more := r.open(at, '[', ']')
	for ; more; at, more = r.proceed(at, ']') {
		if value.length == value.capacity {
			value = grown(p, value)
		}
		at = r.read(at, p.item, p.itemAt(value.items, value.length), depth+1)
		value.length++
	}
	// Without spare room, two appends to the slice cannot overwrite each other.
	value.capacity = value.length
	return value, at
}

// An empty slice that is not nil points here, and never reads or writes it.
var noItems [0]uint64

// grown gives a full slice more room. The collector must know where the new memory has pointers, so
// only items that are laid out as a string or a bare word can do without reflect, which is slow.
func grown(p *plan, full sliceHeader) sliceHeader {
	switch item := p.item; {
	case item.shape == text:
		return grownAs[string](full)
	case item.size == 8 && (item.shape == signed || item.shape == unsigned || item.shape == float):
		return grownAs[uint64](full)
	}
	header := new(full)
	reflect.NewAt(p.of, unsafe.Pointer(header)).Elem().Grow(4)
	return *header
}

func grownAs[T any](full sliceHeader) sliceHeader {
	items := make([]T, full.length+max(full.length/2, 4))
	copy(items, unsafe.Slice((*T)(full.items), full.length))
	return sliceHeader{unsafe.Pointer(&items[0]), full.length, len(items)}
}

func (r *reader) readArray(at int, p *plan, target unsafe.Pointer, depth int) int {
	count := 0
	at, more := r.open(at, '[', ']')
	for ; more && count < p.length; at, more = r.proceed(at, ']') {
		at = r.read(at, p.item, p.itemAt(target, count), depth+1)
		count++
	}
	if more || count < p.length {
		return declined
	}
	return at
}

func (r *reader) readMap(at int, p *plan, depth int) (value unsafe.Pointer, next int) {
	entries, key, item := reflect.MakeMap(p.of), reflect.New(p.key.of), reflect.New(p.item.of)
	at, more := r.open(at, '{', '}')
	for ; more; at, more = r.proceed(at, '}') {
		at = r.colon(r.readKey(at, p.key, key.UnsafePointer()))
		at = r.read(at, p.item, item.UnsafePointer(), depth+1)
		entries.SetMapIndex(key.Elem(), item.Elem())
		item.Elem().SetZero()
	}
	return entries.UnsafePointer(), at
}

func (r *reader) readKey(at int, p *plan, target unsafe.Pointer) int {
	if p.shape == text {
		*(*string)(target), at = r.anyString(at)
		return at
	}
	return r.literal(r.readInteger(r.literal(at, `"`), p, target), `"`)
}

func (r *reader) readStruct(at int, p *plan, target unsafe.Pointer, depth int) int {
	// Members mostly come in the order of the fields.
	expected := 0
	at, more := r.open(at, '{', '}')
	for more {
		index := expected
		if index < len(p.members) && p.members[index].label.isAt(r.text, at) {
			at = r.space(at + len(p.members[index].label.text))
		} else {
			name, end := r.plainString(at)
			index, at = p.find(name), r.colon(end)
		}
		if index != missing {
			member := &p.members[index]
			expected = index + 1
			// The commonest type saves a call.
			if field := unsafe.Add(target, member.offset); member.plan.shape == text && r.peek(at) == '"' {
				*(*string)(field), at = r.anyString(at)
			} else {
				at = r.read(at, member.plan, field, depth+1)
			}
		} else if r.whole {
			return declined
		} else {
			at = r.skip(at, depth+1)
		}
		// So does the commonest separator.
		if r.peek(at) == ',' {
			at = r.space(at + 1)
		} else {
			at, more = r.proceed(at, '}')
		}
	}
	return at
}
