nodes:
  bids: { stream: APP-bids }
  auctions: { table: APP-auctions }
  offers: { from: bids, join: { with: auctions, using: bench.offer }, to: APP-output }
