nodes:
  bids: { stream: APP-bids }
  watched: { from: bids, filter: { expr: value.auction % 123 == 0 }, to: APP-output }
