application: top-five
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-127.0.0.1:9092}

plugins:
  charts: { path: top_five.wasm }

nodes:
  songs: { table: songs }   # both are keyed by song
  plays: { stream: plays }
  play_counts: { from: plays, count: {} }
  rated: { from: play_counts, join: { with: songs, using: charts.rate } }
  charts:
    from: rated
    group_by: { field: genre }
    aggregate: charts.chart
    to: top-five
