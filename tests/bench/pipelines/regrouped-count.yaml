nodes:
  bids: { stream: APP-bids }
  counts: { from: bids, count: {}, group_by: { field: auction }, to: APP-output }
