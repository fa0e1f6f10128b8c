package weir

// The bodies of stateless functions, once their types are hidden.
type (
	testBody   func(*Context) (bool, error)
	cellBody   func(*Context) ([]byte, error)
	recordBody func(*Context) ([]Record, error)
	numberBody func(c *Context, partitions uint32) (int64, error)
	joinBody   func(c *Context, right []byte) ([]byte, error)
)

func registerOver[V any](name, kind string, body any) {
	register(definition{name: name, kind: kind, traits: traitsOf(map[string]bool{"needs-value": !takesNull[V]()}), body: body})
}

// Filter registers a function for `filter`.
func Filter[V any](name string, keep func(*Context, V) (bool, error)) {
	registerOver[V](name, "filter", testBody(func(c *Context) (bool, error) { return keep(c, valueOf[V](c)) }))
}

// MapValues registers a function for `map_values`.
func MapValues[V, R any](name string, change func(*Context, V) (R, error)) {
	registerOver[V](name, "map-values", cellBody(func(c *Context) ([]byte, error) {
		result, err := change(c, valueOf[V](c))
		return encodeUnless(err, c, "result", result, c.node.Output.Value)
	}))
}

// Map registers a function for `map`.
func Map[V any](name string, change func(*Context, V) (Record, error)) {
	registerOver[V](name, "map", recordBody(func(c *Context) ([]Record, error) {
		record, err := change(c, valueOf[V](c))
		return []Record{record}, err
	}))
}

// FlatMap registers a function for `flat_map`.
func FlatMap[V any](name string, spread func(*Context, V) ([]Record, error)) {
	registerOver[V](name, "flat-map", recordBody(func(c *Context) ([]Record, error) { return spread(c, valueOf[V](c)) }))
}

// Branch registers a function that names a port. The empty name drops the record.
func Branch[V any](name string, choose func(*Context, V) (string, error)) {
	registerOver[V](name, "branch", numberBody(func(c *Context, _ uint32) (int64, error) {
		name, err := choose(c, valueOf[V](c))
		if err != nil || name == "" {
			return none, err
		}
		port, err := c.node.port(name)
		return int64(port), err
	}))
}

// KeyBy registers a selector for `key_by`, `group_by`, `by` and `topic`. Nil is no key.
func KeyBy[V, K any](name string, choose func(*Context, V) (K, error)) {
	registerOver[V](name, "key", cellBody(func(c *Context) ([]byte, error) {
		key, err := choose(c, valueOf[V](c))
		return encodeUnless(err, c, "key", key, c.node.Output.Key)
	}))
}

// Timestamp registers a selector for a source's `timestamp`.
func Timestamp[V any](name string, choose func(*Context, V) (int64, error)) {
	registerOver[V](name, "timestamp", numberBody(func(c *Context, _ uint32) (int64, error) { return choose(c, valueOf[V](c)) }))
}

// Partitioner registers a function that places a key in one of so many partitions.
func Partitioner[K any](name string, place func(key K, partitions int) (int, error)) {
	register(definition{name: name, kind: "partitioner", body: numberBody(func(c *Context, partitions uint32) (int64, error) {
		partition, err := place(Key[K](c), int(partitions))
		return int64(partition), err
	})})
}

// Joiner registers a function for `join`. A side that can be absent must be a pointer.
func Joiner[L, R, J any](name string, join func(*Context, L, R) (J, error)) {
	traits := traitsOf(map[string]bool{"needs-value": !takesNull[L](), "needs-right": !takesNull[R]()})
	register(definition{name: name, kind: "joiner", traits: traits, body: joinBody(func(c *Context, right []byte) ([]byte, error) {
		joined, err := join(c, valueOf[L](c), decode[R]("right value", right, c.node.Inputs[1].Value))
		return encodeUnless(err, c, "result", joined, c.node.Output.Value)
	})})
}
