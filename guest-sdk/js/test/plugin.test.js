// Calls the WIT's exports as weir does. tests/languages covers the same through WebAssembly.

import assert from "node:assert/strict";
import { test } from "node:test";
import { pack, splitText } from "../src/column.js";
import * as weir from "../src/index.js";
import { createPlugin } from "../src/plugin.js";

const JSON_ONLY = { key: "json", value: "json" };

function bind(module, { output = JSON_ONLY, host = {} } = {}) {
  const plugin = createPlugin(module, { report() {}, ...host });
  const node = { name: "it", inputs: [JSON_ONLY], output, stores: [{ name: "seen", ...JSON_ONLY }] };
  return { ...plugin, bound: plugin.setup.bind("it", "null", JSON.stringify(node)).val };
}

const batch = (values) => ({ keys: pack(values), values: pack(values), timestamps: new BigInt64Array(values.length) });

/** Adds row N to slot N, and encodes the slots. */
function fold(it, values, options) {
  const rows = [...values.keys()];
  const ops = [...rows.map(() => 0), ...rows.map(() => 4)];
  const plan = { handles: ops.map(() => 0), ops, slots: [...rows, ...rows], operands: [...rows, ...rows] };
  return bind({ it }, options).aggregator.fold(batch(values), pack(rows.map(() => null)), plan);
}

test("columns keep their cells apart", () => {
  for (const cells of [
    ["a", null, "", "bc"],
    ["é", "\ufeff😀", null, ""],
    [Uint8Array.of(0xc3), Uint8Array.of(0xa9)],
  ]) {
    assert.deepEqual(splitText(pack(cells)), cells);
  }
  assert.deepEqual(splitText(pack(["\ud83d", "\ude00"])), ["\ufffd", "\ufffd"]);
});

test("a forgotten return is a failure, not a tombstone", () => {
  const it = weir.mapValues((number) => (number === 1 ? undefined : null));
  const { failures } = bind({ it }).stateless.mapValues(0, batch(["0", "1"]));
  assert.deepEqual(failures, [{ row: 1, message: "got undefined; for a tombstone or no key, use null" }]);
});

test("a row that fails takes back its records", () => {
  const it = weir.flatMap(function* (value) {
    yield { value };
    if (value === 2) yield { amount: value };
  });
  const { output, failures } = bind({ it }).stateless.flatMap(0, batch(["1", "2", "3"]));
  assert.deepEqual(splitText(output.rows.values), ["1", "3"]);
  assert.match(failures[0].message, /but not `amount`/);
});

test("keys never share an initial value", () => {
  const shared = [];
  const it = weir.aggregator({ initial: () => shared, add: (list, item) => void list.push(item) });
  assert.deepEqual(splitText(fold(it, ["1", "2"]).states), ["[1]", "[2]"]);
});

/** Each step is an operation, a slot and an operand. */
function follow(it, values, stored, steps) {
  const [ops, slots, operands] = [0, 1, 2].map((part) => steps.map((step) => step[part] ?? 0));
  return bind({ it }).aggregator.fold(batch(values), pack(stored), { handles: ops.map(() => 0), ops, slots, operands });
}

test("no window sees how another changed the row", () => {
  const it = weir.aggregator({
    initial: () => [],
    add(seen, row) {
      seen.push(JSON.stringify(row));
      if (Array.isArray(row.tags)) row.tags.push(0);
      else row.tags = 0;
    },
  });
  const rows = ['{"tags":1}', '{"tags":[2]}', '{"__proto__":3}', '{"tags":4}'];
  const slots = [0, 1, 2, 3];
  const adds = [...rows.keys()].flatMap((row) => slots.map((slot) => [0, slot, row]));
  const { states } = follow(it, rows, Array(4).fill(null), [...adds, ...slots.map((slot) => [4, slot])]);
  assert.deepEqual(splitText(states), Array(4).fill(JSON.stringify(rows)));
});

test("each key starts from what `initial` gives for it", () => {
  const shared = { sum: 0 };
  const it = weir.aggregator({
    initial: ({ key }) => (key === 3 ? { sum: 100 } : key === 5 ? { sum: 2n ** 60n } : shared),
    add: (total, number) => void (total.sum += typeof total.sum === "bigint" ? BigInt(number) : number),
  });
  assert.deepEqual(
    splitText(fold(it, ["1", "2", "3", "4", "5"]).states),
    [1, 2, 103, 4, 2n ** 60n + 5n].map((sum) => `{"sum":${sum}}`),
  );
});

test("a copy of a slot keeps a large integer exact", () => {
  const it = weir.aggregator({ initial: () => 0, add: (total) => BigInt(total) + 2n ** 60n + 1n });
  const steps = [
    [0, 0, 0],
    [3, 1, 0],
    [0, 1, 0],
    [4, 1],
  ];
  assert.deepEqual(splitText(follow(it, ["0"], ["1", null], steps).states), [`${2n ** 61n + 3n}`]);
});

test("the step that cannot be stored is named among many that can", () => {
  const it = weir.aggregator({ initial: () => ({}), add: (_, number) => ({ share: 1 / number }) });
  const { row, message } = fold(it, ["1", "0", "2"]).failure;
  assert.deepEqual([row, message.includes("`share` is Infinity")], [4, true]);
});

test("an accumulator cannot be lost by accident", () => {
  const failure = (initial, add, options) => fold(weir.aggregator({ initial, add }), ["1"], options).failure.message;
  assert.match(
    failure(
      () => [],
      (list, item) => list.push(item),
    ),
    /returned a number/,
  );
  assert.match(
    failure(
      () => 0,
      () => {},
    ),
    /must return the next accumulator/,
  );
  const output = { key: "json", value: "string" };
  assert.match(
    failure(
      () => 0,
      (sum, number) => sum + number,
      { output },
    ),
    /must be a string/,
  );
});

test("mistakes in a definition are found at start", () => {
  assert.throws(() => weir.aggregator({ initial: () => 0, add() {}, substract() {} }), /has no `substract`/);
  assert.throws(() => weir.joiner(() => 1, { nulls: true }), /"left", "right" or "both"/);
  assert.throws(() => bind({ it: () => true }), /exports no function/);
  const it = weir.processor({ process() {}, schedules: { tick: { every: "soon", run() {} } } });
  assert.match(bind({ it }).bound, /`tick` cannot run every soon/);
  const settings = weir.settings(() => assert.fail("no minimum"));
  assert.equal(bind({ it, settings }).bound, "the plugin's settings are wrong: no minimum");
});

test("weir is called per batch, not per record", () => {
  const calls = [];
  const host = {
    fetch: () => void calls.push("fetch"),
    report: () => calls.push("report"),
    get(_store, { lengths }) {
      calls.push("get");
      return { values: pack(Array.from(lengths, () => null)), versions: new Uint32Array(lengths.length) };
    },
  };
  const it = weir.processor((_value, { key, header, store }) => {
    weir.count("seen");
    store("seen").put(key, [header("trace"), store("seen").get(key)]);
  });
  const rows = batch(Array.from({ length: 500 }, (_, row) => String(row)));
  const events = { kinds: new Uint8Array(500), rows, streamTimes: rows.timestamps, fences: rows.timestamps };
  assert.equal(bind({ it }, { host }).processor.process(0, events).unsent.events.length, 500);
  assert.deepEqual(calls, ["fetch", "get", "get", "get", "report"]);
});

test("a number in an accumulator does not turn into text", () => {
  const scalar = weir.aggregator({ initial: () => 0, add: (sum, amount) => sum + amount });
  assert.match(fold(scalar, ['"120"']).failure.message, /^the accumulator began as a number.*"0120"/);
  const nested = weir.aggregator({
    initial: () => ({ name: "", sums: { net: 0n } }),
    add: (total, amount) => void (total.sums.net += amount),
  });
  assert.match(fold(nested, ['"120"']).failure.message, /^`sums.net` began as a number/);
});

test("a trial lets an accumulator outgrow its initial value", () => {
  const check = (initial, stored) => {
    const { aggregator } = bind({ it: weir.aggregator({ initial, add() {} }) });
    return aggregator.fold(batch([]), pack([stored]), { handles: [0], ops: [6], slots: [0], operands: [0] }).failure;
  };
  assert.equal(
    check(() => ({ empty: true }), '{"least":1}'),
    undefined,
  );
  assert.equal(
    check(() => ({}), '{"tea":1}'),
    undefined,
  );
  assert.match(check(() => ({ sums: { net: 0 } }), '{"sums":{"total":1}}').message, /has `total`, where .* `net`/);
});
