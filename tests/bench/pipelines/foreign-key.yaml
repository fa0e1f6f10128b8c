nodes:
  auctions: { table: APP-auctions }
  people: { table: APP-people }
  listings:
    from: auctions
    join: { with: people, by: bench.seller, using: bench.listing }
    to: APP-output
