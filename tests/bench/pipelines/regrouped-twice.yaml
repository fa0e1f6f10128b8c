nodes:
  bids: { stream: APP-bids }
  by_price: { from: bids, key_by: { field: price } }
  moved: { from: by_price, repartition: {} }
  by_auction: { from: moved, key_by: { field: auction } }
  totals:
    from: by_auction
    aggregate: bench.visit
    window: { tumbling: 10s, grace: 1d }
    to: { topic: APP-output, window_key: true }
