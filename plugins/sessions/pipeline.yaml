application: sessions
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-127.0.0.1:9092}

plugins:
  visits: { path: sessions.wasm }

nodes:
  views: { stream: page-views, timestamp: { field: at } }   # keyed by user
  visits:
    from: views
    aggregate: visits.visit
    window: { session: 30m, grace: 15m }
    emit: final
    to: visits
  late: { from: visits.late, to: late-page-views }
