// Helps unit tests call a plugin's functions. types/testing.d.ts documents it.

/** @import { Processor } from "../types/index.js" */
/** @import * as api from "../types/testing.js" */
/** @import * as wit from "../types/wit.js" */
/** @import { Cell } from "./column.js" */
import { Binding } from "./binding.js";
import { CODECS, encodeKey } from "./codec.js";
import { EMPTY, pack, splitText } from "./column.js";
import { Call, Context } from "./context.js";
import { definitionOf } from "./definition.js";
import { MemoryHost } from "./memory-host.js";
import { RECORD, SCHEDULE, TIMER, runEvents } from "./processor/run.js";
import { Store, Writes } from "./processor/store.js";
import { CANCEL, ON_WALL_CLOCK } from "./processor/timers.js";

const { json } = CODECS;
/** @type {wit.Encodings} */
const ENCODINGS = { key: "json", value: "json" };
const NODE = { name: "test", inputs: [ENCODINGS], output: ENCODINGS };

/** @param {MemoryHost} host @param {Binding} binding @param {api.Event} event @param {Cell} value */
function callFor(host, binding, event, value) {
  const { key = null, timestamp = 0 } = (host.event = event);
  const timestamps = BigInt64Array.of(BigInt(timestamp));
  const call = new Call(host, binding, { keys: pack([json.encode(key)]), values: pack([value]), timestamps });
  call.row = 0;
  return call;
}

/** @type {typeof api.context} */
export function context({ settings = {}, ...event } = {}) {
  const binding = new Binding({ kind: "filter", traits: [], version: 0, code: {} }, settings, NODE);
  return new Context(callFor(new MemoryHost(0, 0), binding, event, null));
}

/** @param {wit.Column} column @param {number} index @param {unknown} parents */
const cellOr = (column, index, parents) =>
  column === EMPTY || column.lengths[index] < -1 ? parents : json.decode(json.split(column)[index]);

/** @implements {api.TestNode} */
export class TestNode {
  #binding;
  #host;

  /** @param {Processor} processor @param {api.NodeOptions} options */
  constructor(processor, { settings = {}, stores = [], reads = {}, ports = [] } = {}) {
    const definition = definitionOf(processor);
    if (definition?.kind !== "processor") throw new TypeError("a TestNode takes what `weir.processor` returns");
    const names = [...stores, ...Object.keys(reads)];
    this.#binding = new Binding(definition, settings, {
      ...NODE,
      stores: names.map((name, index) => ({ ...ENCODINGS, name, read_only: index >= stores.length })),
      ports: ports.map((name) => ({ name })),
    });
    this.#host = new MemoryHost(names.length, definition.version);
    for (const [name, entries] of Object.entries(reads)) {
      for (const [key, value] of entries) this.#host.put(names.indexOf(name), encodeKey(json, key), json.encode(value));
    }
  }

  /** @param {api.Event} event */
  process(event) {
    const value = json.encode(event.value ?? null);
    return value === null && !this.#binding.code.nulls ? { records: [], timers: [] } : this.#run(RECORD, event, value);
  }

  /** @param {string} name @param {api.Event} event */
  fireTimer(name, event) {
    return this.#run(TIMER, event, name);
  }

  /** @param {string} name @param {api.Event} event */
  runSchedule(name, event = {}) {
    return this.#run(SCHEDULE, event, name);
  }

  /** @param {string} name */
  entries(name) {
    const call = callFor(this.#host, this.#binding, {}, null);
    return [...new Store(call, this.#binding.store(name, "stores"), new Writes()).scan()];
  }

  /** @param {number} kind @param {api.Event} event @param {Cell} value */
  #run(kind, event, value) {
    const host = this.#host;
    const call = callFor(host, this.#binding, event, value);
    const times = call.batch.timestamps;
    const events = { kinds: Uint8Array.of(kind), rows: call.batch, streamTimes: times, fences: times };
    const before = host.stores.map((store) => new Map(store));
    const { output, unsent, timers } = runEvents(call, { ...events, wallTime: times[0] }, (error) => {
      host.stores = before;
      throw error;
    });
    host.write(unsent);
    return { records: this.#records(output, event), timers: readTimers(timers) };
  }

  /** @param {wit.Output} output @param {api.Event} event */
  #records({ ports, rows }, { key = null, value = null, timestamp = 0 }) {
    return Array.from(ports, (port, i) => ({
      port: this.#binding.ports[port - 1]?.name ?? null,
      key: cellOr(rows.keys, i, key),
      value: cellOr(rows.values, i, value),
      timestamp: rows.timestamps[i] < 0n ? timestamp : Number(rows.timestamps[i]),
    }));
  }
}

/** @param {wit.Timers} timers */
const readTimers = ({ ops, keys, names, at }) =>
  splitText(names).map((name, i) => ({
    name: String(name),
    key: cellOr(keys, i, null),
    at: ops[i] === CANCEL ? null : Number(at[i]),
    wallClock: ops[i] === ON_WALL_CLOCK,
  }));
