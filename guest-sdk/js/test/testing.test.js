import assert from "node:assert/strict";
import { test } from "node:test";
import * as weir from "../src/index.js";
import { TestNode, context } from "../src/testing.js";

test("a marked function can be called with a context", () => {
  const look = weir.mapValues((value, { key, header, window, settings }) => [
    value,
    key,
    header("a"),
    window,
    settings,
  ]);
  const window = { start: 0, end: 5 };
  assert.deepEqual(look(1, context({ key: "k", headers: { a: "é" }, window })), [1, "k", "é", window, {}]);
});

test("a processor keeps its stores between events, except what a failed one wrote", () => {
  const cart = weir.processor({
    process(item, { key, timestamp, store, table, setTimer }) {
      store("carts").put(key, (store("carts").get(key) ?? 0) + (table("prices").get(item) ?? 1));
      assert.equal([...store("carts").scan()].length, 1, "one cart only");
      setTimer("idle", timestamp + 10);
    },
    timer: (_name, { key, store, emitTo }) => emitTo("abandoned", { value: store("carts").get(key) }),
  });
  const node = new TestNode(cart, { stores: ["carts"], reads: { prices: [["tea", 3]] }, ports: ["abandoned"] });
  node.process({ key: "a", value: "tea" });
  const { timers } = node.process({ key: "a", value: "tea", timestamp: 5 });
  assert.deepEqual(timers, [{ name: "idle", key: "a", at: 15, wallClock: false }]);
  assert.throws(() => node.process({ key: "b", value: "tea" }), /one cart only/);
  assert.deepEqual(node.entries("carts"), [["a", 6]]);
  const { records } = node.fireTimer("idle", { key: "a", timestamp: 15 });
  assert.deepEqual(records, [{ port: "abandoned", key: "a", value: 6, timestamp: 15 }]);
});

test("scans page in both directions", () => {
  const keys = Array.from({ length: 100 }, (_, i) => `k${100 + i}`);
  const list = weir.processor((range, { table, emit }) =>
    emit({ value: [...table("all").scan(range)].map(([k]) => k) }),
  );
  const node = new TestNode(list, { reads: { all: ["j", ...keys, "l"].map((key) => [key, 1]) } });
  const scan = (value) => node.process({ value }).records[0].value;
  assert.deepEqual(scan({ prefix: "k" }), keys);
  assert.deepEqual(scan({ from: "k110", to: "k190", reverse: true }), keys.slice(10, 90).reverse());
});

test("a processor cannot put its work off", () => {
  const late = weir.processor((value, { emit }) => Promise.resolve({ value }).then(emit));
  assert.throws(() => new TestNode(late).process({ value: 1 }), /cannot return a Promise/);
});
