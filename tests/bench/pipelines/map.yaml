nodes:
  bids: { stream: map-bids }
  in_euros: { from: bids, map_values: bench.to_euros, to: OUTPUT }
