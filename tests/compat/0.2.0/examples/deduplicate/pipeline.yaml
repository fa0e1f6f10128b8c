application: deduplicate
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-127.0.0.1:9092}

plugins:
  retries: { path: deduplicate.wasm }

nodes:
  payments: { stream: payments }
  by_id: { from: payments, key_by: { field: id } }   # so that every copy meets the same store
  unique:
    from: by_id
    process:
      using: retries.first_only
      stores: { seen: { ttl: 10m } }
      ports: [repeats]
    to: unique-payments
  repeats: { from: unique.repeats, to: repeated-payments }
