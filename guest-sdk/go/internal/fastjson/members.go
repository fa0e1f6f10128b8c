package fastjson

import (
	"reflect"
	"strings"
)

// A member is a struct's field, as JSON knows it.
type member struct {
	name      string
	label     label
	offset    uintptr
	plan      *plan
	omitEmpty bool
}

func (m member) isUnusual() bool { return m.plan.shape == unusual }

// addMembers lists the fields of a struct that lies at offset within p's type. It gives false where
// encoding/json's finer rules would apply: rival names, embedded pointers and rarer tags.
func (p *plan) addMembers(of reflect.Type, offset uintptr) bool {
	for field := range of.Fields() {
		tag := field.Tag.Get("json")
		if tag == "-" || !field.IsExported() && !field.Anonymous {
			continue
		}
		if field.Anonymous {
			if tag != "" || field.Type.Kind() != reflect.Struct || !p.addMembers(field.Type, offset+field.Offset) {
				return false
			}
			continue
		}
		name, options, _ := strings.Cut(tag, ",")
		if name == "" {
			name = field.Name
		}
		if options != "" && options != "omitempty" || strings.ContainsFunc(name, isRareInName) || p.find(name) != missing {
			return false
		}
		p.members = append(p.members, member{name, labelOf(name), offset + field.Offset, study(field.Type), options != ""})
	}
	return true
}

func isRareInName(c rune) bool {
	return !('a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.ContainsRune("_-.$@", c))
}

const missing = -1

// find gives the index of the member that an ASCII name stands for. Case does not matter, as in
// encoding/json.
func (p *plan) find(name string) int {
	for index := range p.members {
		if other := p.members[index].name; len(other) == len(name) && strings.EqualFold(other, name) {
			return index
		}
	}
	return missing
}
