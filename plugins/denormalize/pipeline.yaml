application: denormalize
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-127.0.0.1:9092}

plugins:
  cdc: { path: denormalize.wasm }

nodes:
  order_changes: { table: db.orders, key_format: json }
  customer_changes: { table: db.customers, key_format: json }
  orders: { from: order_changes, map_values: cdc.current_row }
  customers: { from: customer_changes, map_values: cdc.current_row }
  documents:
    from: orders
    join: { with: customers, type: left, by: cdc.customer_key, using: cdc.embed }
    to: order-documents
