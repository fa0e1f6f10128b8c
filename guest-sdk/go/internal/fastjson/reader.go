package fastjson

import "unicode/utf8"

// A reader knows JSON's grammar. Its methods take the position where a thing starts, and give the
// position after it, or declined. Given declined they decline too, so few steps need a check.
type reader struct {
	text []byte
	// Whether to decline a member that its struct has no field for.
	whole bool
	// A copy of the text from sharedAt on, which short strings are cut from.
	shared   string
	sharedAt int
}

const declined = -1

// Neighbouring strings share one allocation. This bounds what a string that is kept holds on to.
const sharedBytes = 256

// peek gives 0, which starts nothing, outside the text.
func (r *reader) peek(at int) byte {
	if uint(at) < uint(len(r.text)) {
		return r.text[at]
	}
	return 0
}

var isSpace = [256]bool{' ': true, '\t': true, '\n': true, '\r': true}

func (r *reader) space(at int) int {
	for uint(at) < uint(len(r.text)) && isSpace[r.text[at]] {
		at++
	}
	return at
}

func (r *reader) literal(at int, literal string) int {
	if end := at + len(literal); at >= 0 && end <= len(r.text) && string(r.text[at:end]) == literal {
		return end
	}
	return declined
}

// open enters an array or an object. With more, an item starts at next. Else next is after the end.
func (r *reader) open(at int, opener, closer byte) (next int, more bool) {
	if r.peek(at) != opener {
		return declined, false
	}
	if at = r.space(at + 1); r.peek(at) == closer {
		return at + 1, false
	}
	return at, true
}

// proceed goes on after an item, and answers as open does.
func (r *reader) proceed(at int, closer byte) (next int, more bool) {
	switch at = r.space(at); r.peek(at) {
	case ',':
		return r.space(at + 1), true
	case closer:
		return at + 1, false
	}
	return declined, false
}

// colon goes from the end of a member's name to the start of its value.
func (r *reader) colon(at int) int {
	if at = r.space(at); r.peek(at) != ':' {
		return declined
	}
	return r.space(at + 1)
}

// digits takes one or more.
func (r *reader) digits(start int) int {
	at := start
	for r.peek(at)-'0' <= 9 {
		at++
	}
	if at == start {
		return declined
	}
	return at
}

func (r *reader) number(at int) int {
	if r.peek(at) == '-' {
		at++
	}
	if r.peek(at) == '0' {
		at++
	} else {
		at = r.digits(at)
	}
	if r.peek(at) == '.' {
		at = r.digits(at + 1)
	}
	if c := r.peek(at); c == 'e' || c == 'E' {
		if at++; r.peek(at) == '+' || r.peek(at) == '-' {
			at++
		}
		at = r.digits(at)
	}
	return at
}

// magnitude reads an integer without a sign. It stops before a fraction or an exponent, which
// whatever comes next then declines.
func (r *reader) magnitude(start int) (value uint64, next int) {
	at := start
	for digit := r.peek(at) - '0'; digit <= 9; digit = r.peek(at) - '0' {
		value = 10*value + uint64(digit)
		at++
	}
	const largest = "18446744073709551615"
	count := at - start
	if count == 0 || count > 1 && r.text[start] == '0' ||
		count > len(largest) || count == len(largest) && string(r.text[start:at]) > largest {
		return 0, declined
	}
	return value, at
}

// plainString takes only a string of ASCII without escapes. Its content is borrowed.
func (r *reader) plainString(at int) (content string, next int) {
	if r.peek(at) != '"' {
		return "", declined
	}
	end := plainEnd(r.text, at+1)
	if r.peek(end) != '"' {
		return "", declined
	}
	return borrow(r.text[at+1 : end]), end + 1
}

// anyString gives a string that may be kept.
func (r *reader) anyString(at int) (content string, next int) {
	if r.peek(at) != '"' {
		return "", declined
	}
	end := plainEnd(r.text, at+1)
	if r.peek(end) == '"' {
		return r.keep(at+1, end), end + 1
	}
	next, hasEscapes := r.restOfString(end)
	switch {
	case next == declined:
		return "", declined
	case hasEscapes:
		return unescape(borrow(r.text[at+1 : next-1])), next
	}
	return r.keep(at+1, next-1), next
}

// restOfString checks a string from within it to its end.
func (r *reader) restOfString(at int) (next int, hasEscapes bool) {
	for {
		size := 0
		switch c := r.peek(at); {
		case c == '"':
			return at + 1, hasEscapes
		case c == '\\':
			_, size = firstEscape(borrow(r.text[at:]))
			hasEscapes = true
		case c >= utf8.RuneSelf:
			if _, size = utf8.DecodeRune(r.text[at:]); size == 1 {
				return declined, false
			}
		case isPlain[c]:
			size = plainEnd(r.text, at) - at
		}
		if size == 0 {
			return declined, false
		}
		at += size
	}
}

// keep copies a part of the text. Parts are asked for in order.
func (r *reader) keep(start, end int) string {
	if end > r.sharedAt+len(r.shared) {
		r.shared, r.sharedAt = string(r.text[start:max(end, min(start+sharedBytes, len(r.text)))]), start
	}
	return r.shared[start-r.sharedAt : end-r.sharedAt]
}

// skip checks a value that nothing will hold.
func (r *reader) skip(at, depth int) int {
	if depth > maxDepth {
		return declined
	}
	var more bool
	switch r.peek(at) {
	case '"':
		at, _ = r.restOfString(plainEnd(r.text, at+1))
	case '[':
		for at, more = r.open(at, '[', ']'); more; at, more = r.proceed(at, ']') {
			at = r.skip(at, depth+1)
		}
	case '{':
		for at, more = r.open(at, '{', '}'); more; at, more = r.proceed(at, '}') {
			if r.peek(at) != '"' {
				return declined
			}
			at = r.skip(r.colon(r.skip(at, depth)), depth+1)
		}
	case 't':
		return r.literal(at, "true")
	case 'f':
		return r.literal(at, "false")
	case 'n':
		return r.literal(at, "null")
	default:
		return r.number(at)
	}
	return at
}
