application: word-count
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-127.0.0.1:9092}

plugins:
  text: { path: word_count.wasm }

nodes:
  lines: { stream: lines, value_format: string }
  words: { from: lines, flat_map: text.words }
  counts: { from: words, count: {}, to: word-counts }
