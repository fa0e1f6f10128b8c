application: "{{application}}"
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-127.0.0.1:9092}

nodes:
  orders: { stream: orders }
  large:
    from: orders
    filter: { expr: 'value.amount >= 100' }
  totals:
    from: large
    group_by: { expr: value.customer }
    aggregate:
      orders: { count: {} }
      amount: { sum: value.amount }
    to: customer-totals
