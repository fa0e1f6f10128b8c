nodes:
  bids: { stream: APP-bids }
  watched: { from: bids, filter: bench.is_watched, to: APP-output }
