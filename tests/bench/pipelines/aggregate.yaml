nodes:
  bids: { stream: aggregate-bids }
  summary:
    from: bids
    aggregate: bench.summarize
    window: { tumbling: 10s, grace: 1s }
    to: { topic: OUTPUT, window_key: true }
