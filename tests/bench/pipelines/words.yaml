nodes:
  lines: { stream: APP-lines, value_format: string }
  words: { from: lines, flat_map: bench.words }
  counts: { from: words, count: {}, to: { topic: APP-output, value_format: long } }
