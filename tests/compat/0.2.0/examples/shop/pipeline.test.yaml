cases:
  - name: large orders are enriched, counted, and totalled every five minutes
    steps:
      # The last order comes a minute after the first window's end, which is beyond the grace.
      - input: events.jsonl
        output:
          spend-5m:
            - key: alice
              window: &first { start: 1700000100000, end: 1700000400000 }
              value: { amount: 420, orders: 2 }
            - { key: carol, window: *first, value: { amount: 150, orders: 1 } }
        stores:
          order_counts: { alice: 2, bob: 1, carol: 1 }
      - drain: true
        output:
          spend-5m: [{ key: bob, value: { amount: 500, orders: 1 } }]

  - name: an order gets what is known of its customer when it is placed
    settings: { rules: { min_amount: 5 } }
    input:
      - { topic: orders, value: { customer: { id: bob }, amount: 5, placed_at: 1000 } }
      - { topic: customers, key: bob, value: { tier: gold }, timestamp: 2000 }
      - { topic: orders, value: { customer: { id: bob }, amount: 4, placed_at: 3000 } }
      - { topic: orders, value: { customer: { id: bob }, amount: 6, placed_at: 4000 } }
    output:
      enriched-orders:
        - { key: bob, value: { customer: { id: bob }, amount: 5, placed_at: 1000 } }
        - { key: bob, value: { customer: { id: bob, tier: gold }, amount: 6, placed_at: 4000 } }

  - name: an order without an amount becomes a dead letter
    input: { topic: orders, key: o-1, value: &order { customer: { id: bob }, placed_at: 1000 } }
    output:
      enriched-orders: []
      shop-dead-letters: [{ key: o-1, value: *order, headers: { weir.error.node: large } }]
