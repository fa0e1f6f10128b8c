application: shop                 # the consumer group
kafka:                            # any librdkafka property
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-127.0.0.1:9092}
standbys: 1
on_error: { dead_letter: shop-dead-letters }

plugins:
  rules:
    path: rules.wasm              # relative to this file
    settings: { min_amount: 100 }
    limits: { memory: 256MiB, timeout: 5s }

nodes:
  orders:      { stream: orders, timestamp: { field: placed_at } }
  customers:   { table: customers }
  large:       { from: orders, filter: rules.is_large }
  by_customer: { from: large, key_by: { field: customer.id } }
  enriched:
    from: by_customer
    join: { with: customers, type: left, using: rules.enrich }
    to: enriched-orders
  spend:
    from: enriched
    aggregate: rules.total
    window: { tumbling: 5m, grace: 30s }
    emit: final
    to: spend-5m
  order_counts: { from: by_customer, count: {} }
