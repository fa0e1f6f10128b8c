nodes:
  bids: { stream: APP-bids }
  auctions: { stream: APP-auctions }
  offers:
    from: bids
    join: { with: auctions, within: 10s, grace: 60s, using: bench.offer }
    to: APP-output
