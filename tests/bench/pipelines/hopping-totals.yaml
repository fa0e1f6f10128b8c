nodes:
  bids: { stream: APP-bids }
  summary:
    from: bids
    aggregate: bench.totals
    window: { hopping: 10s, advance: 2s, grace: 1s }
    to: { topic: APP-output, window_key: true }
