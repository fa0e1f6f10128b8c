nodes:
  bids: { stream: APP-bids }
  in_euros: { from: bids, map_values: bench.to_euros, to: APP-output }
