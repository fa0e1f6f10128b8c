import assert from "node:assert/strict";
import { test } from "node:test";
import { parseJson, stringifyJson, stringifyState } from "../src/json.js";

test("integers near every boundary come back exactly, wherever they stand", () => {
  const edges = [10n ** 15n, 2n ** 53n, 10n ** 16n, 2n ** 63n, 2n ** 64n, 10n ** 21n, 10n ** 400n];
  const integers = edges.flatMap((edge) => [edge - 1n, edge, edge + 1n]).flatMap((n) => [n, -n]);
  for (const integer of integers) {
    const type = Number.isSafeInteger(Number(integer)) ? "number" : "bigint";
    assert.equal(typeof parseJson(`\n${integer} `), type);
    for (const text of [`${integer}`, `[${integer}]`, `[0,${integer}]`, `{"__proto__":${integer}}`]) {
      assert.equal(stringifyJson(parseJson(text)), text);
    }
  }
});

test("digits in text, fractions and exponents are not integers", () => {
  const text = '[" 9007199254740993",0.9007199254740993,90071992547409930.5,90071992547409930e2]';
  assert.deepEqual(parseJson(text), JSON.parse(text));
  const value = [" 9007199254740993", 0.1 + 0.2, 1e300];
  assert.equal(stringifyJson(value), JSON.stringify(value));
});

test("a sum that outgrew a number is refused", () => {
  assert.throws(() => stringifyJson({ sum: Number.MAX_SAFE_INTEGER + 2 }), /`sum` is 9007199254740992.*BigInt/);
  assert.throws(() => stringifyJson([1n, -(2 ** 63)]), /may have been rounded/);
});

test("a number beyond 64 bits stays a number", () => {
  assert.equal(parseJson(stringifyJson(1.5e20)), 1.5e20);
});

test("a number that is not finite does not pass for a tombstone", () => {
  assert.throws(() => stringifyJson(0 / 0), /the value is NaN/);
  assert.throws(() => stringifyJson(-1 / 0), /the value is -Infinity/);
  assert.equal(stringifyJson(null), "null");
});

test("state refuses what JSON would lose", () => {
  assert.equal(stringifyState({ a: null, b: {}, c: 2n ** 60n }), '{"a":null,"b":{},"c":1152921504606846976}');
  assert.throws(() => stringifyState({ sum: NaN }), /`sum` is NaN/);
  assert.throws(() => stringifyState({ seen: new Set([1]) }), /`seen` is a Set/);
  assert.throws(() => stringifyJson(Promise.resolve(1)), /Promise/);
});
