package weir

import (
	"bytes"
	"errors"
)

// The operations of a plan, numbered as in wit/plugin.wit.
const (
	opAdd = iota
	opSubtract
	opMerge
	opCopy
	opEncode
	opFinish
	opCheck
)

type plan struct {
	handles, slots, operands []uint32
	ops                      []uint8
}

type folded struct {
	states, results column
	emptied         []uint32
	failure         *failure
}

// fold runs the host's plan over accumulators that are decoded once.
func fold(c *call, stored column, steps plan) (result folded) {
	slots := make([]slot, len(stored.lengths))
	for index, cell := range stored.cells() {
		slots[index].encoded = cell
	}
	context := &Context{call: c, reused: reusedValues(len(c.values), steps)}
	for step, op := range steps.ops {
		context.node, context.step, context.row = nodes[steps.handles[step]], step, none
		target := &slots[steps.slots[step]]
		err := guard(func() error { return result.run(context, op, target, slots, int(steps.operands[step])) })
		if errors.Is(err, ErrDelete) && op < opCopy || err == nil && target.holdsNull() {
			*target = slot{}
			result.emptied = append(result.emptied, uint32(step))
		} else if err != nil {
			return folded{failure: &failure{uint32(step), err.Error()}}
		}
	}
	return result
}

func (result *folded) run(c *Context, op uint8, target *slot, slots []slot, operand int) error {
	body := c.node.function.body.(foldBody)
	switch op {
	case opAdd:
		c.row = operand
		return body.add(c, target)
	case opSubtract:
		c.row = operand
		return body.subtract(c, target)
	case opMerge:
		return body.merge(c, target, &slots[operand])
	case opCopy:
		*target = slot{encoded: bytes.Clone(slots[operand].bytes(c, body.stateEncoding(c.node)))}
	case opEncode:
		result.states.push(target.bytes(c, body.stateEncoding(c.node)))
	case opFinish:
		cell, err := body.finish(c, target)
		result.results.push(cell)
		return err
	case opCheck:
		body.check(c, target)
	}
	return nil
}

// holdsNull reports an accumulator that would be stored as absent, and so must be absent now too.
func (s *slot) holdsNull() bool { return s.decoded != nil && s.decoded.isNil() }

func (n *node) migrate(version uint32, states column) (column, []failure) {
	body, stored := n.function.body.(foldBody), states.cells()
	return eachCell(n, nil, len(stored), func(c *Context, row int) ([]byte, error) {
		return body.migrate(c, version, stored[row])
	})
}
