nodes:
  bids: { stream: APP-bids }
  bidders: { from: bids, aggregate: { bidders: { count: {} } }, to: APP-output }
