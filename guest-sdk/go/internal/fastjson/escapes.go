package fastjson

import (
	"encoding/binary"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The characters with an escape of one letter, and those letters. Only the slash is not written so.
const shortEscaped, shortLetters = "\"\\\b\f\n\r\t/", `"\bfnrt/`

// firstEscape reads the escape that s starts with. A bad one, or half a surrogate pair, has size 0.
func firstEscape(s string) (c rune, size int) {
	if len(s) < 2 {
		return 0, 0
	}
	if index := strings.IndexByte(shortLetters, s[1]); index >= 0 {
		return rune(shortEscaped[index]), 2
	}
	first, ok := codeUnit(s)
	if !ok {
		return 0, 0
	}
	if !utf16.IsSurrogate(first) {
		return first, 6
	}
	second, _ := codeUnit(s[6:])
	if c = utf16.DecodeRune(first, second); c == utf8.RuneError {
		return 0, 0
	}
	return c, 12
}

func codeUnit(s string) (unit rune, ok bool) {
	if len(s) < 6 || s[:2] != `\u` {
		return 0, false
	}
	value, err := strconv.ParseUint(s[2:6], 16, 16)
	return rune(value), err == nil
}

// unescape takes the content of a string whose escapes have been checked.
func unescape(s string) string {
	var content strings.Builder
	content.Grow(len(s))
	for at := strings.IndexByte(s, '\\'); at >= 0; at = strings.IndexByte(s, '\\') {
		c, size := firstEscape(s[at:])
		content.WriteString(s[:at])
		content.WriteRune(c)
		s = s[at+size:]
	}
	content.WriteString(s)
	return content.String()
}

// appendQuoted gives nil for a string that is not UTF-8.
func appendQuoted(out []byte, s string) []byte {
	size := len(s)
	if size < 4 || cap(out)-len(out) < size+2 {
		return appendEscaped(out, s)
	}
	// Copy and check in one pass, in the hope that all is plain. The last piece may overlap.
	from, to := bytesOf(s), out[len(out):len(out)+size+2]
	var marks uint64
	if size < 8 {
		head, tail := binary.LittleEndian.Uint32(from), binary.LittleEndian.Uint32(from[size-4:])
		binary.LittleEndian.PutUint32(to[1:], head)
		binary.LittleEndian.PutUint32(to[1+size-4:], tail)
		marks = marksOf(uint64(head)<<32 | uint64(tail))
	} else {
		for next := 0; next < size; next += 8 {
			at := min(next, size-8)
			word := wordAt(from, at)
			binary.LittleEndian.PutUint64(to[1+at:], word)
			marks |= marksOf(word)
		}
	}
	if marks != 0 {
		return appendEscaped(out, s)
	}
	to[0], to[size+1] = '"', '"'
	return out[:len(out)+size+2]
}

func appendEscaped(out []byte, s string) []byte {
	out = append(out, '"')
	written := 0
	for at := plainEnd(bytesOf(s), 0); at < len(s); at = plainEnd(bytesOf(s), at) {
		c, size := utf8.DecodeRuneInString(s[at:])
		if c == utf8.RuneError && size == 1 {
			return nil
		}
		// encoding/json also escapes the two separators that end a line in JavaScript.
		if size == 1 || c == '\u2028' || c == '\u2029' {
			out, written = appendEscape(append(out, s[written:at]...), c), at+size
		}
		at += size
	}
	return append(append(out, s[written:]...), '"')
}

func appendEscape(out []byte, c rune) []byte {
	if index := strings.IndexRune(shortEscaped, c); index >= 0 {
		return append(out, '\\', shortLetters[index])
	}
	const digits = "0123456789abcdef"
	return append(out, '\\', 'u', digits[c>>12], digits[c>>8&15], digits[c>>4&15], digits[c&15])
}
