nodes:
  bids: { stream: APP-bids }
  in_euros:
    from: bids
    select:
      auction: value.auction
      bidder: value.bidder
      price: int(value.price * 0.908)
      channel: value.channel
      url: value.url
      date_time: value.date_time
      extra: value.extra
    to: APP-output
