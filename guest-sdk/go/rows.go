package weir

// How stateless functions run over the rows of a batch.

// eachRow gives the zero result for a row that fails.
func eachRow[T any](n *node, c *call, count int, work func(c *Context, row int) (T, error)) (results []T, failures []failure) {
	results = make([]T, count)
	context := &Context{call: c, node: n, step: none}
	for row := range count {
		context.row = row
		err := guard(func() error {
			result, err := work(context, row)
			if err == nil {
				results[row] = result
			}
			return err
		})
		if err != nil {
			failures = append(failures, failure{uint32(row), err.Error()})
		}
	}
	return results, failures
}

func asColumn(cells [][]byte, failures []failure) (column, []failure) {
	var all column
	for _, cell := range cells {
		all.push(cell)
	}
	return all, failures
}

func (n *node) filter(c *call) (rows []uint32, failures []failure) {
	keep := n.function.body.(testBody)
	kept, failures := eachRow(n, c, len(c.keys), func(c *Context, _ int) (bool, error) { return keep(c) })
	for row, isKept := range kept {
		if isKept {
			rows = append(rows, uint32(row))
		}
	}
	return rows, failures
}

func (n *node) cells(c *call) (column, []failure) {
	compute := n.function.body.(cellBody)
	return asColumn(eachRow(n, c, len(c.keys), func(c *Context, _ int) ([]byte, error) { return compute(c) }))
}

func (n *node) numbers(c *call, partitions uint32) ([]int64, []failure) {
	compute := n.function.body.(numberBody)
	return eachRow(n, c, len(c.keys), func(c *Context, _ int) (int64, error) { return compute(c, partitions) })
}

// flatMap may leave rows whose parent failed, which the host ignores.
func (n *node) flatMap(c *call) (rows output, failures []failure) {
	spread := n.function.body.(recordBody)
	_, failures = eachRow(n, c, len(c.keys), func(c *Context, _ int) (struct{}, error) {
		records, err := spread(c)
		for index := 0; err == nil && index < len(records); index++ {
			rows.push(c, 0, records[index])
		}
		return struct{}{}, err
	})
	return rows, failures
}

func (n *node) join(c *call, right column, lefts, rights []int32) (column, []failure) {
	join, rightCells := n.function.body.(joinBody), right.cells()
	return asColumn(eachRow(n, c, len(lefts), func(c *Context, pair int) ([]byte, error) {
		c.row = int(lefts[pair])
		return join(c, cellAt(rightCells, int(rights[pair])))
	}))
}
