nodes:
  bids: { stream: APP-bids, value_format: bytes }
  same: { from: bids, map_values: bench.pass, value_format: bytes, to: APP-output }
