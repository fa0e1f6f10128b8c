nodes:
  bids: { stream: APP-bids }
  by_auction: { from: bids, key_by: { field: auction } }
  totals:
    from: by_auction
    aggregate: bench.visit
    window: { tumbling: 10s, grace: 1s }
    to: { topic: APP-output, window_key: true }
