// Stands in for weir in unit tests: one event's fields, and stores in memory.

/** @import { Event } from "../types/testing.js" */
/** @import * as wit from "../types/wit.js" */
/** @import { Cell } from "./column.js" */
import { pack, splitBytes, toBytes } from "./column.js";
import { packHeaders } from "./headers.js";

/** Sorts as the bytes do. @param {Uint8Array | null} bytes */
const sortable = (bytes) => Array.from(bytes ?? [], (byte) => String.fromCharCode(byte)).join("");

/** @param {string} id */
const keyOf = (id) => Uint8Array.from(id, (character) => character.charCodeAt(0));

/** @param {number | undefined} number */
const numberCell = (number) => (number === undefined ? null : new Uint8Array(BigInt64Array.of(BigInt(number)).buffer));

/** @implements {wit.Host} */
export class MemoryHost {
  /** @type {Event} */
  event = {};
  #version;

  /** @param {number} stores How many. @param {number} version Of all their values. */
  constructor(stores, version) {
    /** @type {Map<string, Cell>[]} */
    this.stores = Array.from({ length: stores }, () => new Map());
    this.#version = version;
  }

  /** @param {number} _input @param {string} name */
  fetch(_input, name) {
    const { headers = {}, window, position } = this.event;
    /** @type {Record<string, Cell>} */
    const fields = {
      headers: packHeaders(Object.entries(headers)),
      topic: position?.topic ?? null,
      partition: numberCell(position?.partition),
      offset: numberCell(position?.offset),
      "window-start": numberCell(window?.start),
      "window-end": numberCell(window?.end),
    };
    return pack([fields[name] ?? null]);
  }

  /** @param {number} store @param {wit.Column} keys */
  get(store, keys) {
    return this.#found(store, splitBytes(keys).map(sortable));
  }

  /** @param {number} store @param {wit.Span} span @param {wit.Writes} unsent */
  scan(store, { start, end, reverse, limit }, unsent) {
    this.write(unsent);
    const isWithin = (/** @type {string} */ id) => (!start || id >= sortable(start)) && (!end || id < sortable(end));
    const all = [...this.stores[store].keys()].filter(isWithin).sort();
    const ids = (reverse ? all.reverse() : all).slice(0, limit);
    return { keys: pack(ids.map(keyOf)), found: this.#found(store, ids), more: all.length > limit };
  }

  /** @param {wit.Writes} writes */
  write({ stores, keys, values }) {
    const cells = splitBytes(values);
    splitBytes(keys).forEach((key, i) => this.put(stores[i], key ?? "", cells[i]));
  }

  /** @param {number} store @param {string | Uint8Array} key @param {Cell} value */
  put(store, key, value) {
    const id = sortable(toBytes(key));
    if (value === null) this.stores[store].delete(id);
    else this.stores[store].set(id, value);
  }

  /** @param {number} store @param {string[]} ids */
  #found(store, ids) {
    const values = pack(ids.map((id) => this.stores[store].get(id) ?? null));
    return { values, versions: new Uint32Array(ids.length).fill(this.#version) };
  }
}
