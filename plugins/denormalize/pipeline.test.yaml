cases:
  - name: a change on either side rewrites the documents that it touches
    partitions: 3
    steps:
      - input: events.jsonl
        output:
          order-documents:
            - { key: { id: 10 }, value: { id: 10, customer_id: 1, customer: { id: 1, city: Oslo } } }
            - { key: { id: 11 }, value: { id: 11, customer_id: 2, customer: null } }
            - { key: { id: 11 }, value: { id: 11, customer_id: 2, customer: { id: 2, city: Lima } } }
            - { key: { id: 10 }, value: { id: 10, customer_id: 1, customer: { id: 1, city: Rome } } }

      # Order 10 moves to customer 2, so customer 1 no longer matters to it.
      - input:
          - { topic: db.orders, key: { id: 10 }, value: { op: u, after: { id: 10, customer_id: 2 } } }
          - { topic: db.customers, key: { id: 1 }, value: { op: u, after: { id: 1, city: Bern } } }
        output:
          order-documents:
            - { key: { id: 10 }, value: { id: 10, customer_id: 2, customer: { id: 2, city: Lima } } }

      # A deletion is a change event and then a tombstone.
      - input:
          - { topic: db.orders, key: { id: 11 }, value: { op: d, after: null } }
          - { topic: db.orders, key: { id: 11 }, value: null }
          - { topic: db.customers, key: { id: 2 }, value: { op: d, after: null } }
        output:
          order-documents:
            - { key: { id: 11 }, value: null }
            - { key: { id: 10 }, value: { id: 10, customer_id: 2, customer: null } }
