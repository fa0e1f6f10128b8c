nodes:
  rows: { table: PREFIX-rows }
  probes: { stream: PREFIX-probes }
  joined: { from: probes, join: { with: rows, type: left } }
  tagged: { from: joined, map_values: probe.tag, to: PREFIX-output }
