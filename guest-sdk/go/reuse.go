package weir

import "weir/internal/fastjson"

// A row in overlapping windows is added to each. Its value is decoded once, and each step gets a
// copy of its own, since a function may change or keep what it is given.

type reusedValue struct {
	stepsLeft int
	// The node that decoded the value, and a pointer to it.
	node *node
	kept any
}

// reusedValues counts the steps that take each row.
func reusedValues(rows int, steps plan) []reusedValue {
	values := make([]reusedValue, rows)
	for step, op := range steps.ops {
		if op == opAdd || op == opSubtract {
			values[steps.operands[step]].stepsLeft++
		}
	}
	return values
}

// stepValue is valueOf for a step of a fold.
func stepValue[V any](c *Context) V {
	row := &c.reused[c.row]
	row.stepsLeft--
	if kept, ok := row.kept.(*V); ok && row.node == c.node {
		if row.stepsLeft == 0 {
			row.kept = nil
			return *kept
		}
		if value, ok := fastjson.Clone(*kept); ok {
			return value
		}
	}
	value := valueOf[V](c)
	if row.stepsLeft > 0 {
		if kept, ok := fastjson.Clone(value); ok {
			row.node, row.kept = c.node, new(kept)
		}
	}
	return value
}
