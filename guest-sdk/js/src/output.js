// New records, as `map`, `flatMap` and processors make them.

/** @import * as api from "../types/index.js" */
/** @import * as wit from "../types/wit.js" */
/** @import { Cell } from "./column.js" */
/** @import { Call } from "./context.js" */
import { EMPTY, pack } from "./column.js";
import { editHeaders, packHeaders } from "./headers.js";

const A_RECORD = "a record is an object with any of key, value, timestamp and headers";

/** @param {unknown} given @param {string} what */
export function toInteger(given, what) {
  const value = given instanceof Date ? given.getTime() : given;
  if (typeof value === "number" && Number.isSafeInteger(value)) return BigInt(value);
  if (typeof value === "bigint" && BigInt.asIntN(64, value) === value) return value;
  const shown = typeof value === "string" ? JSON.stringify(value) : String(value);
  throw new TypeError(`${what} must be a whole number that is exact and fits 64 bits, not ${shown}`);
}

/** How many of these ascending rows come before `end`. @param {number[]} rows @param {number} end */
export const countBefore = (rows, end) => rows.findLastIndex((row) => row < end) + 1;

/** @param {(Cell | undefined)[]} cells */
const packChanged = (cells) => (cells.some((cell) => cell !== undefined) ? pack(cells) : EMPTY);

/** Builds the WIT's `output`. Undefined stands for the parent's. */
export class Output {
  /** @type {number[]} */ #parents = [];
  /** @type {number[]} */ #ports = [];
  /** @type {(Cell | undefined)[]} */ #keys = [];
  /** @type {(Cell | undefined)[]} */ #values = [];
  /** @type {(Cell | undefined)[]} */ #headers = [];
  /** @type {bigint[]} */ #timestamps = [];

  /** Adds the whole record or none of it. @param {Call} call @param {number} port @param {api.Output} record */
  push(call, port, record) {
    if (typeof record !== "object" || record === null || record instanceof Promise) throw new TypeError(A_RECORD);
    const { output } = call.binding;
    let key, value, headers;
    let timestamp = -1n;
    for (const name of Object.keys(record)) {
      if (name === "value") value = output.value.encode(record.value);
      else if (name === "key") key = output.key.encode(record.key);
      else if (name === "headers") headers = record.headers && writeHeaders(call, record.headers);
      else if (name === "timestamp") timestamp = toTimestamp(record.timestamp);
      else throw new TypeError(`${A_RECORD}, but not \`${name}\``);
    }
    const at = this.#parents.length;
    this.#parents[at] = call.row;
    this.#ports[at] = port;
    this.#keys[at] = key;
    this.#values[at] = value;
    this.#headers[at] = headers ?? undefined;
    this.#timestamps[at] = timestamp;
  }

  /** Takes back what this input row and any later ones made. @param {number} parent */
  discard(parent) {
    const kept = countBefore(this.#parents, parent);
    for (const list of [this.#parents, this.#ports, this.#keys, this.#values, this.#headers, this.#timestamps]) {
      list.length = kept;
    }
  }

  /** @returns {wit.Output} */
  finish() {
    const headers = packChanged(this.#headers);
    const timestamps = new BigInt64Array(this.#timestamps);
    return {
      parents: new Uint32Array(this.#parents),
      ports: new Uint32Array(this.#ports),
      rows: { keys: packChanged(this.#keys), values: packChanged(this.#values), timestamps },
      fields: headers === EMPTY ? [] : [{ name: "headers", cells: headers }],
    };
  }
}

/** @param {unknown} given */
function toTimestamp(given) {
  const timestamp = toInteger(given, "a timestamp");
  if (timestamp < 0n) throw new RangeError(`the timestamp ${timestamp} is negative`);
  return timestamp;
}

/** @param {Call} call @param {NonNullable<api.Output["headers"]>} headers */
function writeHeaders(call, headers) {
  return Symbol.iterator in headers ? packHeaders(headers) : editHeaders(call.headers(), headers);
}
