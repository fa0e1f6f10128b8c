package weir

// The lengths of cells that have no bytes.
const (
	nullCell = -1
	keptCell = -2
)

// A column is byte strings laid end to end. A nil cell is null; an empty one is not.
type column struct {
	data    []byte
	lengths []int32
}

func (c *column) push(cell []byte) {
	if cell == nil {
		c.lengths = append(c.lengths, nullCell)
		return
	}
	c.data = append(c.data, cell...)
	c.lengths = append(c.lengths, int32(len(cell)))
}

// keep adds a cell that stays as the parent row has it.
func (c *column) keep() { c.lengths = append(c.lengths, keptCell) }

func (c column) cells() [][]byte {
	cells, rest := make([][]byte, len(c.lengths)), c.data
	if rest == nil {
		rest = []byte{}
	}
	for index, length := range c.lengths {
		if length >= 0 {
			cells[index], rest = rest[:length:length], rest[length:]
		}
	}
	return cells
}
