package fastjson

import "encoding/binary"

// A label is a member's name in quotes, and a colon. One that fits in three words is compared and
// copied as those, with no loop and no call.
type label struct {
	text string
	// The text padded with zeros, and ones where it has bytes.
	words, masks [labelBytes / 8]uint64
}

const labelBytes = 24

func labelOf(name string) label {
	l := label{text: `"` + name + `":`}
	for index, c := range []byte(l.text[:min(len(l.text), labelBytes)]) {
		l.words[index/8] |= uint64(c) << (index % 8 * 8)
		l.masks[index/8] |= 0xff << (index % 8 * 8)
	}
	return l
}

// isAt may miss a long label, or one near the end of the text.
func (l *label) isAt(text []byte, at int) bool {
	if len(l.text) > labelBytes || at+labelBytes > len(text) {
		return false
	}
	found := (*[labelBytes]byte)(text[at:])
	return (binary.LittleEndian.Uint64(found[:])&l.masks[0]^l.words[0])|
		(binary.LittleEndian.Uint64(found[8:])&l.masks[1]^l.words[1])|
		(binary.LittleEndian.Uint64(found[16:])&l.masks[2]^l.words[2]) == 0
}

func (l *label) appendTo(out []byte) []byte {
	if len(l.text) > labelBytes || cap(out)-len(out) < labelBytes {
		return append(out, l.text...)
	}
	room := (*[labelBytes]byte)(out[len(out):cap(out)])
	binary.LittleEndian.PutUint64(room[:], l.words[0])
	binary.LittleEndian.PutUint64(room[8:], l.words[1])
	binary.LittleEndian.PutUint64(room[16:], l.words[2])
	return out[:len(out)+len(l.text)]
}
