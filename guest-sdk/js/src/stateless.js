// Runs a function over each row of a batch. A row that fails yields nothing.

/** @import * as wit from "../types/wit.js" */
/** @import { Codec } from "./codec.js" */
/** @import { Cell } from "./column.js" */
/** @import { Call } from "./context.js" */
import { reader } from "./codec.js";
import { pack } from "./column.js";
import { Context } from "./context.js";
import { explain } from "./explain.js";
import { Output, toInteger } from "./output.js";

const NO_PORT = -1n;

/** @param {Call} call @param {number} count @param {(index: number) => void} run */
function forEach(call, count, run) {
  /** @type {wit.Failure[]} */
  const failures = [];
  for (let row = 0; row < count; row++) {
    call.row = row;
    try {
      run(row);
    } catch (error) {
      failures.push({ row, message: explain(error) });
    }
  }
  return failures;
}

/** @param {Call} call @param {number} count @param {(index: number) => Cell} write @returns {wit.Cells} */
export function cells(call, count, write) {
  /** @type {Cell[]} */
  const values = new Array(count).fill(null);
  const failures = forEach(call, count, (index) => {
    values[index] = write(index);
  });
  return { values: pack(values), failures };
}

/** @param {Call} call @param {(row: number) => bigint} choose @returns {wit.Numbers} */
function numbers(call, choose) {
  const values = new BigInt64Array(call.rows);
  const failures = forEach(call, call.rows, (row) => {
    values[row] = choose(row);
  });
  return { values, failures };
}

/** @param {Call} call */
const prepare = (call) => ({ run: call.binding.code, value: call.values(), context: new Context(call) });

/** @param {Call} call */
export function filter(call) {
  const { run, value, context } = prepare(call);
  /** @type {number[]} */
  const rows = [];
  const failures = forEach(call, call.rows, (row) => {
    const keep = run(value(row), context);
    if (!keep) return;
    if (keep instanceof Promise) throw new TypeError("a filter cannot return a Promise");
    rows.push(row);
  });
  return { rows: new Uint32Array(rows), failures };
}

/** @param {Call} call @param {Codec} codec */
function transform(call, { encode }) {
  const { run, value, context } = prepare(call);
  return cells(call, call.rows, (row) => encode(run(value(row), context)));
}

/** @param {Call} call */
export const mapValues = (call) => transform(call, call.binding.output.value);

/** @param {Call} call */
export const selectKey = (call) => transform(call, call.binding.output.key);

/** @param {Call} call */
export function flatMap(call) {
  const { run, value, context } = prepare(call);
  const isMap = call.binding.kind === "map";
  const output = new Output();
  const failures = forEach(call, call.rows, (row) => {
    const result = run(value(row), context);
    if (isMap) return output.push(call, 0, result);
    if (!result?.[Symbol.iterator]) throw new TypeError("a flatMap must return a list of records, or yield them");
    try {
      for (const record of result) output.push(call, 0, record);
    } catch (error) {
      output.discard(row);
      throw error;
    }
  });
  return { output: output.finish(), failures };
}

/** @param {Call} call */
export function branch(call) {
  const { run, value, context } = prepare(call);
  return numbers(call, (row) => {
    const port = run(value(row), context) ?? null;
    return port === null ? NO_PORT : BigInt(call.binding.port(port));
  });
}

/** @param {Call} call */
export function selectTimestamp(call) {
  const { run, value, context } = prepare(call);
  return numbers(call, (row) => toInteger(run(value(row), context), "a timestamp"));
}

/** @param {Call} call @param {number} partitions */
export function selectPartition(call, partitions) {
  const { run, context } = prepare(call);
  return numbers(call, (row) => toInteger(run(call.key(row), partitions, context), "a partition"));
}

/** @param {Call} call @param {wit.Column} rightColumn @param {Int32Array} lefts @param {Int32Array} rights */
export function join(call, rightColumn, lefts, rights) {
  const { run, value: left, context } = prepare(call);
  const right = reader(call.binding.second.value, rightColumn, "right value");
  const { encode } = call.binding.output.value;
  return cells(call, lefts.length, (pair) => {
    call.row = lefts[pair];
    return encode(run(left(lefts[pair]), right(rights[pair]), context));
  });
}
