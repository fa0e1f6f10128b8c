nodes:
  bids: { stream: APP-bids }
  visits:
    from: bids
    aggregate: bench.visit
    window: { session: 10s, grace: 1s }
    emit: final
    to: { topic: APP-output, window_key: true }
