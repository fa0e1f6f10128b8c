# The grace is so long that no record is late, in whatever order they come.
nodes:
  bids: { stream: APP-bids }
  by_auction: { from: bids, key_by: { field: auction } }
  totals:
    from: by_auction
    aggregate: bench.visit
    window: { tumbling: 10s, grace: 1d }
    to: { topic: APP-output, window_key: true }
