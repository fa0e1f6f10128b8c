package weir

// How stateless functions run over the rows of a batch.

func eachRow(n *node, c *call, count int, work func(c *Context, row int) error) (failures []failure) {
	context := &Context{call: c, node: n, step: none}
	for row := range count {
		context.row = row
		if err := guard(func() error { return work(context, row) }); err != nil {
			failures = append(failures, failure{uint32(row), err.Error()})
		}
	}
	return failures
}

// The host has read a call's cells before it calls again, so the next call's can take their place.
var spareRoom []byte

const maxSpareBytes = 1 << 20

// eachCell gives a null for a row that fails. It copies each cell at once, so work may reuse its room.
func eachCell(n *node, c *call, count int, work func(c *Context, row int) ([]byte, error)) (cells column, failures []failure) {
	cells = column{spareRoom, make([]int32, 0, count)}
	failures = eachRow(n, c, count, func(c *Context, row int) error {
		cells.lengths = append(cells.lengths, nullCell)
		cell, err := work(c, row)
		if err == nil {
			cells.lengths = cells.lengths[:row]
			cells.push(cell)
		}
		return err
	})
	if cap(cells.data) <= maxSpareBytes {
		spareRoom = cells.data[:0]
	}
	return cells, failures
}

func (n *node) filter(c *call) (rows []uint32, failures []failure) {
	keep := n.function.body.(testBody)
	rows = make([]uint32, 0, len(c.keys))
	failures = eachRow(n, c, len(c.keys), func(c *Context, row int) error {
		isKept, err := keep(c)
		if isKept && err == nil {
			rows = append(rows, uint32(row))
		}
		return err
	})
	return rows, failures
}

func (n *node) cells(c *call) (column, []failure) {
	compute := n.function.body.(cellBody)
	return eachCell(n, c, len(c.keys), func(c *Context, _ int) ([]byte, error) { return compute(c) })
}

// numbers gives 0 for a row that fails.
func (n *node) numbers(c *call, partitions uint32) (numbers []int64, failures []failure) {
	compute := n.function.body.(numberBody)
	numbers = make([]int64, len(c.keys))
	failures = eachRow(n, c, len(c.keys), func(c *Context, row int) error {
		number, err := compute(c, partitions)
		if err == nil {
			numbers[row] = number
		}
		return err
	})
	return numbers, failures
}

// flatMap may leave rows whose parent failed, which the host ignores.
func (n *node) flatMap(c *call) (rows output, failures []failure) {
	spread := n.function.body.(recordBody)
	failures = eachRow(n, c, len(c.keys), func(c *Context, _ int) error {
		records, err := spread(c)
		for index := 0; err == nil && index < len(records); index++ {
			rows.push(c, 0, records[index])
		}
		return err
	})
	return rows, failures
}

func (n *node) join(c *call, right column, lefts, rights []int32) (column, []failure) {
	join, rightCells := n.function.body.(joinBody), right.cells()
	return eachCell(n, c, len(lefts), func(c *Context, pair int) ([]byte, error) {
		c.row = int(lefts[pair])
		return join(c, cellAt(rightCells, int(rights[pair])))
	})
}
