nodes:
  bids: { stream: APP-bids }
  bidders: { from: bids, aggregate: { bidders: { count_distinct: value.bidder } }, to: APP-output }
