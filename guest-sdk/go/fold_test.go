package weir

import "testing"

// foldOneRow runs a plan over one row and absent accumulators, and gives the states that it encodes.
func foldOneRow[V any](t *testing.T, add func(total *int, value V), row string, ops []uint8, slots []uint32) (states []string) {
	body := typedFold[int, V]{Aggregator: Aggregator[int, V]{Add: func(_ *Context, total *int, value V) error {
		add(total, value)
		return nil
	}}}
	nodes = []*node{{function: &definition{body: body}, Inputs: []formats{{Value: asJSON}}, Output: formats{Value: asJSON}}}
	defer func() { nodes = nil }()
	zeros, absent := make([]uint32, len(ops)), column{lengths: []int32{nullCell, nullCell, nullCell}}
	result := fold(&call{values: [][]byte{[]byte(row)}}, absent, plan{handles: zeros, slots: slots, operands: zeros, ops: ops})
	expect(t, result.failure, (*failure)(nil))
	for _, cell := range result.states.cells() {
		states = append(states, string(cell))
	}
	return states
}

func TestACopiedAccumulatorOutlastsLaterEncodings(t *testing.T) {
	sum := func(total *int, value int) { *total += value }
	states := foldOneRow(t, sum, "4", []uint8{opAdd, opCopy, opAdd, opEncode, opEncode}, []uint32{0, 1, 0, 0, 1})
	expect(t, states, []string{"8", "4"})
}

func TestEachWindowGetsAValueThatNoOtherHasChanged(t *testing.T) {
	ops, slots := []uint8{opAdd, opAdd, opAdd, opEncode, opEncode, opEncode}, []uint32{0, 1, 2, 0, 1, 2}
	takeItem := func(total *int, value []*int) { *total, *value[0] = *value[0], 0 }
	expect(t, foldOneRow(t, takeItem, "[4]", ops, slots), []string{"4", "4", "4"})
	takeEntry := func(total *int, value map[string]int) { *total, value["a"] = value["a"], 0 }
	expect(t, foldOneRow(t, takeEntry, `{"a":4}`, ops, slots), []string{"4", "4", "4"})
}
