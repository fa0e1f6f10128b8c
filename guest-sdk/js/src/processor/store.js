// A processor's stores, and the tables that it reads, during one call.

/** @import * as api from "../../types/index.js" */
/** @import * as wit from "../../types/wit.js" */
/** @import { Cell } from "../column.js" */
/** @import { Call } from "../context.js" */
import { CODECS, decode, encodeKey, identity } from "../codec.js";
import { concatenate, pack, splitBytes, toBytes } from "../column.js";
import { Context } from "../context.js";
import { checkNames } from "../definition.js";
import { countBefore } from "../output.js";

/** How many events' keys the first read fetches. A call may stop early, so this grows as it goes. */
const FIRST_PREFETCH = 32;
const FIRST_PAGE = 16;
const LARGEST_PAGE = 1024;

/** The writes that weir has not been given yet. */
export class Writes {
  /** @type {number[]} */ events = [];
  /** @type {number[]} */ stores = [];
  /** @type {Cell[]} */ keys = [];
  /** @type {Cell[]} */ values = [];

  /** Hands over those of events before `done`, and forgets the rest. @param {number} done @returns {wit.Writes} */
  take(done) {
    const kept = countBefore(this.events, done);
    const take = (/** @type {api.Untyped[]} */ list) => list.splice(0).slice(0, kept);
    return {
      events: new Uint32Array(take(this.events)),
      stores: new Uint32Array(take(this.stores)),
      keys: pack(take(this.keys)),
      values: pack(take(this.values)),
    };
  }
}

/** @implements {api.Store} */
export class Store {
  #call;
  #index;
  #spec;
  #writes;
  /** What this call has read or written, by key. @type {Map<string, Cell>} */
  #known = new Map();
  /** Of the known values that another version stored. @type {Map<string, number>} */
  #versions = new Map();

  /** @param {Call} call @param {number} index @param {Writes} writes */
  constructor(call, index, writes) {
    this.#call = call;
    this.#index = index;
    this.#spec = call.binding.stores[index];
    this.#writes = writes;
  }

  /** @param {unknown} key */
  get(key) {
    const cell = encodeKey(this.#spec.key, key);
    const id = identity(cell);
    if (!this.#known.has(id)) this.#fetch(cell);
    return this.#decode(this.#known.get(id) ?? null, this.#versions.get(id));
  }

  /** @param {unknown} key @param {unknown} value */
  put(key, value) {
    const spec = this.#spec;
    if (spec.read_only) throw new Error(`\`${spec.name}\` is in \`reads\`, so it cannot be changed`);
    const keyCell = encodeKey(spec.key, key);
    const valueCell = spec.value.encodeState(value);
    const id = identity(keyCell);
    this.#known.set(id, valueCell);
    this.#versions.delete(id);
    const writes = this.#writes;
    writes.events.push(this.#call.row);
    writes.stores.push(this.#index);
    writes.keys.push(keyCell);
    writes.values.push(valueCell);
  }

  /** @param {unknown} key */
  delete(key) {
    this.put(key, null);
  }

  /** @param {api.Range<unknown>} range @returns {Generator<[unknown, unknown]>} */
  *scan(range = {}) {
    const spec = this.#spec;
    const span = this.#span(range);
    for (let more = true; more; span.limit = Math.min(span.limit * 4, LARGEST_PAGE)) {
      const page = this.#call.host.scan(this.#index, span, this.#writes.take(Infinity));
      const keys = spec.key.split(page.keys);
      const values = spec.value.split(page.found.values);
      for (let i = 0; i < keys.length; i++) {
        const value = this.#decode(values[i], page.found.versions[i]);
        if (value !== null) yield [decode(spec.key, keys[i], "stored key"), value];
      }
      const last = page.more && splitBytes(page.keys).at(-1);
      if (!last) more = false;
      else if (span.reverse) span.end = last;
      else span.start = concatenate([last, Uint8Array.of(0)]);
    }
  }

  /** @param {api.Range<unknown>} range @returns {wit.Span} */
  #span(range) {
    checkNames(range, ["from", "to", "prefix", "reverse"], "a scan");
    const codec = this.#spec.key;
    const bound = (/** @type {unknown} */ key) => (key === undefined ? key : toBytes(encodeKey(codec, key)));
    const { from, to, prefix } = range;
    const span = { start: bound(from), end: bound(to), reverse: Boolean(range.reverse), limit: FIRST_PAGE };
    if (prefix === undefined) return span;
    if (typeof prefix !== "string" || span.start || span.end) {
      throw new TypeError("a scan's `prefix` must be a string, and cannot go with `from` or `to`");
    }
    const start = toBytes(codec === CODECS.json ? JSON.stringify(prefix).slice(0, -1) : prefix);
    // The last byte of UTF-8 is never 0xff, so this cannot overflow.
    const end = start.length > 0 ? start.with(-1, start[start.length - 1] + 1) : undefined;
    return { ...span, start, end };
  }

  /** @param {Cell} cell @param {number | undefined} version */
  #decode(cell, version) {
    const { name, value: codec, read_only: readOnly } = this.#spec;
    const { code, version: current } = this.#call.binding;
    const value = decode(codec, cell, "stored value");
    if (cell === null || version === undefined || version === current || readOnly) return value;
    if (!code.migrate)
      throw new Error(`\`${name}\` has a value of version ${version}, not ${current}; add \`migrate\``);
    return codec.decode(codec.encodeState(code.migrate(value, version, name, new Context(this.#call))));
  }

  /** If the key is the event's, the next events likely want theirs too. @param {string | Uint8Array} key */
  #fetch(key) {
    const { row, rows, host, binding } = this.#call;
    const wanted = new Map([[identity(key), key]]);
    if (identity(this.#eventKey(row)) === identity(key)) {
      for (let event = row + 1, end = Math.min(rows, FIRST_PREFETCH + 4 * row); event < end; event++) {
        const next = this.#eventKey(event);
        if (next !== null && !this.#known.has(identity(next))) wanted.set(identity(next), next);
      }
    }
    const found = host.get(this.#index, pack([...wanted.values()]));
    const values = this.#spec.value.split(found.values);
    [...wanted.keys()].forEach((id, i) => {
      this.#known.set(id, values[i]);
      if (found.versions[i] !== binding.version) this.#versions.set(id, found.versions[i]);
    });
  }

  /** As this store would write it. @param {number} event */
  #eventKey(event) {
    try {
      return this.#spec.key.encode(this.#call.key(event));
    } catch {
      // That is for its own event to report, if it uses the key at all.
      return null;
    }
  }
}
