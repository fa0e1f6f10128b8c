# Every operator, arranged so that no result depends on a race: whatever follows a repartition
# only counts or sums. Topics named `table-` are compared by their last values, others in full.
application: every-operator
kafka: { bootstrap.servers: "${KAFKA_BOOTSTRAP:-127.0.0.1:9092}" }
failover_timeout: 2s
commit_interval: ${COMMIT_INTERVAL:-100ms}
plugins:
  f: { path: "${PLUGIN}", settings: { reads: { peeked: rows } } }

nodes:
  # One topic, out of order.
  events:    { stream: events }
  kept:      { from: events, filter: f.keep }
  tagged:    { from: kept, map_values: f.tag, to: tagged }
  routed:    { from: events, branch: { using: f.route, ports: [x, y] } }
  merged:    { from: [routed.x, routed.y], to: { topic: { using: f.shard, allow: [shard-0, shard-1] } } }
  reduced:   { from: events, reduce: f.combine, store: { kind: memory }, to: table-reduced }
  expiring:  { from: events, aggregate: f.append, store: { ttl: 30ms }, emit: every, to: expiring }
  throttled: { from: events, count: {}, emit: { at_most_every: 40ms }, to: table-throttled }
  tumbling:  { from: events, aggregate: f.append, window: { tumbling: 50ms, grace: 9ms }, emit: final, to: tumbling }
  late:      { from: tumbling.late, to: late }
  hopping:   { from: events, count: {}, window: { hopping: 60ms, advance: 20ms, grace: 9ms }, to: table-hopping }
  sliding:   { from: events, aggregate: f.append, window: { sliding: 30ms, grace: 9ms }, to: table-sliding }
  sessions:  { from: events, aggregate: f.append, window: { session: 25ms, grace: 9ms }, emit: final, to: sessions }
  regrouped: { from: hopping, group_by: f.pick, aggregate: f.weigh, to: table-regrouped }
  ledger:    { from: events, process: { using: f.ledger, stores: { notes: {} }, ports: [x] } }
  entries:   { from: [ledger, ledger.x], to: entries }
  ticker:    { from: events, process: { using: f.ticker, stores: { notes: {} } }, to: ticks }
  alarm:     { from: events, process: { using: f.alarm, stores: { notes: {} } }, to: alarms }
  spread:    { from: events, flat_map: f.spread }
  rekeyed:   { from: spread, map: f.rekey }
  shuffled:  { from: rekeyed, repartition: {} }
  weights:   { from: shuffled, aggregate: f.weigh, to: table-weights }
  picked:    { from: events, key_by: f.pick }
  counts:    { from: picked, count: {}, to: table-counts }
  latest:    { from: events, to_table: {} }
  visible:   { from: latest, filter: f.keep }
  labelled:  { from: visible, map_values: f.tag, emit: every }
  changes:   { from: labelled, to_stream: {}, to: changes }
  groups:    { from: labelled, group_by: f.pick, aggregate: f.weigh, to: table-groups }
  names:     { global: names }
  named:     { from: events, join: { with: names, type: left, by: f.pick, using: f.pair }, to: named }

  # Several topics, which a task reads in the order of their timestamps.
  left:      { stream: left }
  right:     { stream: right }
  rows:      { table: rows }
  versions:  { table: versions, store: { history: 200ms } }
  pairs:     { from: left, join: { with: right, type: outer, within: 40ms, grace: 9ms }, to: pairs }
  enriched:  { from: left, join: { with: rows, using: f.pair }, to: enriched }
  as_of:     { from: left, join: { with: versions, type: left, grace: 50ms }, to: as-of }
  both:      { from: rows, join: { with: versions, type: outer }, to: table-both }
  together:  { cogroup: { left: f.append, right: f.erratic }, to: table-together }
  peeked:    { from: right, process: { using: f.peek, reads: [rows] }, to: peeked }

  children:  { table: children }
  parents:   { table: parents }
  families:  { from: children, join: { with: parents, by: f.pick, using: f.pair }, to: table-families }
  orphans:   { from: children, join: { with: parents, by: f.pick, type: left }, to: table-orphans }
