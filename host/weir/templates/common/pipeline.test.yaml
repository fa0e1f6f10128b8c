cases:
  - name: totals each customer's large orders
    input: events.jsonl
    output:
      customer-totals:
        - { key: alice, value: { orders: 1, amount: 120 } }
        - { key: bob, value: { orders: 1, amount: 200 } }
        - { key: alice, value: { orders: 2, amount: 300 } }
    stores:
      totals:
        alice: { orders: 2, amount: 300 }
        bob: { orders: 1, amount: 200 }

  - name: an order of exactly the minimum is large
    settings: { rules: { min_amount: 15 } }
    input:
      - { topic: orders, value: { customer: bob, amount: 14 } }
      - { topic: orders, value: { customer: bob, amount: 15 } }
    output:
      customer-totals:
        - { key: bob, value: { orders: 1, amount: 15 } }
