// What a function can learn about its record besides the value.

/** @import * as api from "../types/index.js" */
/** @import * as wit from "../types/wit.js" */
/** @import { Binding } from "./binding.js" */
import { decode, reader } from "./codec.js";
import { EMPTY, splitBytes, splitText } from "./column.js";
import { readHeaders } from "./headers.js";
import { narrow } from "./json.js";

export const NO_ROW = -1;
const ROWS = 0;
const STEPS = 1;

/** One call from weir, and how far it has come. Columns are fetched and split on first use. */
export class Call {
  row = NO_ROW;
  /** In an aggregation, the step of its plan. */
  step = NO_ROW;
  /** @type {Map<string, api.Untyped[]>} */
  #fields = new Map();
  /** @type {((row: number) => unknown) | undefined} */
  #keys;

  /** @param {wit.Host} host @param {Binding} binding @param {wit.Batch} batch */
  constructor(host, binding, batch) {
    this.host = host;
    this.binding = binding;
    this.batch = batch;
    this.keyCodec = binding.input.key;
    this.rows = Math.max(batch.keys.lengths.length, batch.values.lengths.length);
  }

  /** @param {Binding} binding A cogroup's functions may read their rows differently. */
  rebind(binding) {
    if (binding.input.key !== this.keyCodec) this.#keys = undefined;
    this.keyCodec = binding.input.key;
    this.binding = binding;
  }

  values() {
    return reader(this.binding.input.value, this.batch.values, "value");
  }

  /** @param {number} row */
  key(row) {
    return (this.#keys ??= reader(this.keyCodec, this.batch.keys, "key"))(row);
  }

  /**
   * @template T
   * @param {number} input @param {string} name @param {(column: wit.Column) => T[]} split
   * @returns {T | null}
   */
  field(input, name, split) {
    let cells = this.#fields.get(name + input);
    if (!cells) this.#fields.set(name + input, (cells = split(this.host.fetch(input, name) ?? EMPTY)));
    return cells[input === STEPS ? this.step : this.row] ?? null;
  }

  headers() {
    return this.field(ROWS, "headers", splitBytes);
  }
}

/** @param {wit.Column} column */
function splitNumbers({ data, lengths }) {
  const view = new DataView(data.buffer, data.byteOffset, data.length);
  let next = 0;
  return Array.from(lengths, (length) => (length < 0 ? null : narrow(view.getBigInt64(8 * next++, true))));
}

/**
 * One serves all of a call's rows, since making objects is slow in this engine.
 * @implements {api.Context}
 */
export class Context {
  #call;

  /** @param {Call} call */
  constructor(call) {
    this.#call = call;
    this.settings = call.binding.settings;
  }

  get node() {
    return this.#call.binding.name;
  }

  /** @returns {unknown} */
  get key() {
    const call = this.#call;
    return call.row === NO_ROW ? this.groupKey : call.key(call.row);
  }

  get groupKey() {
    const call = this.#call;
    if (call.step === NO_ROW) return call.key(call.row);
    const codec = call.binding.second.key;
    return decode(codec, call.field(STEPS, "key", codec.split), "group's key");
  }

  get timestamp() {
    const call = this.#call;
    return narrow(call.batch.timestamps[call.row] ?? -1n);
  }

  get headers() {
    return readHeaders(this.#call.headers());
  }

  /** @param {string} name */
  header = (name) => this.headers.findLast((header) => header.name === name)?.value ?? null;

  get window() {
    const call = this.#call;
    const input = call.step === NO_ROW ? ROWS : STEPS;
    const start = call.field(input, "window-start", splitNumbers);
    const end = call.field(input, "window-end", splitNumbers);
    return start === null || end === null ? null : { start, end };
  }

  get position() {
    const call = this.#call;
    const topic = call.field(ROWS, "topic", splitText);
    const partition = call.field(ROWS, "partition", splitNumbers);
    const offset = call.field(ROWS, "offset", splitNumbers);
    return typeof topic !== "string" || partition === null || offset === null ? null : { topic, partition, offset };
  }
}
