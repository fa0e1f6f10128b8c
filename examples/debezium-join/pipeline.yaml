application: debezium-join
nodes:
  orders:    { table: db.orders, unwrap: debezium }
  customers: { table: db.customers, unwrap: debezium }
  documents:
    from: orders
    join:
      with: customers
      by: { field: customer_id }
      using: { expr: '{"order": left.id, "total": left.total, "city": right.city}' }
    to: order-documents
