application: "{{application}}"
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-127.0.0.1:9092}

plugins:
  rules:
    path: rules.wasm
    settings: { min_amount: 100 }

nodes:
  orders: { stream: orders }
  large: { from: orders, filter: rules.is_large }
  by_customer: { from: large, key_by: { field: customer } }
  totals: { from: by_customer, aggregate: rules.total, to: customer-totals }
