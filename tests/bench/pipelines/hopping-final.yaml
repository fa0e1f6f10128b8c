nodes:
  bids: { stream: APP-bids }
  summary:
    from: bids
    aggregate: bench.summarize
    window: { hopping: 10s, advance: 2s, grace: 1s }
    emit: final
    to: { topic: APP-output, window_key: true }
