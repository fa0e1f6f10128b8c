package fastjson

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// Constants with one bit set in each of a word's eight bytes.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// A plain byte is one that a JSON string holds as it is: ASCII, but for quotes, backslashes and
// control characters.
var isPlain = func() (table [256]bool) {
	for c := ' '; c < 0x80; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// marksOf sets the high bit of the first byte that is not plain, by subtractions that take such a
// byte below zero. Their borrows may mark later bytes wrongly.
func marksOf(word uint64) uint64 {
	quotes, backslashes := word^('"'*lowBits), word^('\\'*lowBits)
	return (word | (word - ' '*lowBits) | (quotes - lowBits) | (backslashes - lowBits)) & highBits
}

// wordAt is sound if the text has eight bytes from at on. It saves the jumps of a bounds check.
func wordAt(text []byte, at int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(text)), at))[:])
}

// plainEnd gives the end of the run of plain bytes from start on, which is not negative.
func plainEnd(text []byte, start int) int {
	at := start
	for ; at+8 <= len(text); at += 8 {
		if marks := marksOf(wordAt(text, at)); marks != 0 {
			return at + bits.TrailingZeros64(marks)/8
		}
	}
	for at < len(text) && isPlain[text[at]] {
		at++
	}
	return at
}

// bytesOf is sound while nothing writes to the result.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// borrow is sound while the bytes stay as they are, so the result must not be kept.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
