x-customer: &customer
  { topic: db.customers, key: { id: 7 }, value: { op: r, before: null, after: { id: 7, city: Oslo } } }
x-order: &order
  { topic: db.orders, key: { id: 1 }, value: { op: c, before: null, after: { id: 1, customer_id: 7, total: 30 } } }

cases:
  - name: an order waits for its customer, and follows its changes
    steps:
      - input: *order
        stores: { customers: {} }
      - input: *customer
        output: { order-documents: [{ key: 1, value: { order: 1, total: 30, city: Oslo } }] }
      - input: { <<: *customer, value: { op: u, before: null, after: { id: 7, city: Lima } } }
        output: { order-documents: [{ key: 1, value: { order: 1, total: 30, city: Lima } }] }

  - name: deleting an order deletes its document
    steps:
      - input: [*customer, *order]
      - input: { <<: *order, value: { op: d, before: { id: 1 }, after: null } }
        output: { order-documents: [{ key: 1, value: null }] }
      - input: { <<: *order, value: null }
        stores: { orders: {} }

  - name: deleting a customer deletes the documents of its orders
    steps:
      - input: [*customer, *order]
      - input: { <<: *customer, value: { op: d, before: { id: 7 }, after: null } }
        output: { order-documents: [{ key: 1, value: null }] }
