nodes:
  bids: { stream: APP-bids }
  summary:
    from: bids
    aggregate: { bids: { count: {} }, total: { sum: value.price }, highest: { max: value.price } }
    window: { hopping: 10s, advance: 2s, grace: 1s }
    to: { topic: APP-output, window_key: true }
