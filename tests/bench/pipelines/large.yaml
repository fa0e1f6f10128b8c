nodes:
  bids: { stream: APP-bids }
  summary: { from: bids, aggregate: bench.summarize, to: APP-output }
