# With no grace, a record that is passed over is lost. Closed windows go, so state does not grow.
nodes:
  bids: { stream: APP-bids }
  counts:
    from: bids
    count: {}
    group_by: { field: auction }
    window: { tumbling: 1s, grace: 0s }
    to: APP-output
