// The changes that one call makes to timers, each known by a key and a name.

/** @import * as wit from "../../types/wit.js" */
/** @import { Cell } from "../column.js" */
import { identity } from "../codec.js";
import { pack } from "../column.js";
import { countBefore } from "../output.js";

export const [CANCEL, ON_STREAM_TIME, ON_WALL_CLOCK] = [0, 1, 2];

/** @param {Cell} key @param {string} name */
const timerId = (key, name) => `${name.length} ${name}${identity(key)}`;

export class Timers {
  /** @type {number[]} */ #events = [];
  /** @type {number[]} */ #ops = [];
  /** @type {Cell[]} */ #keys = [];
  /** @type {string[]} */ #names = [];
  /** @type {bigint[]} */ #at = [];
  /** @type {Set<string> | undefined} */
  #changed;
  /** Of those set on stream time. @type {bigint | undefined} */
  earliest;

  /** @param {boolean} anyWillFire Otherwise nothing will ask what changed. */
  constructor(anyWillFire) {
    this.#changed = anyWillFire ? new Set() : undefined;
  }

  /** @param {number} event @param {number} op @param {Cell} key @param {string} name @param {bigint} at */
  push(event, op, key, name, at) {
    if (typeof name !== "string") throw new TypeError("a timer's name must be a string");
    this.#events.push(event);
    this.#ops.push(op);
    this.#keys.push(key);
    this.#names.push(name);
    this.#at.push(at);
    if (op === ON_STREAM_TIME && (this.earliest === undefined || at < this.earliest)) this.earliest = at;
    this.#changed?.add(timerId(key, name));
  }

  /** @param {Cell} key @param {string} name */
  wasChanged(key, name) {
    return this.#changed?.has(timerId(key, name));
  }

  /** Keeps the changes of events before `done`. @param {number} done @returns {wit.Timers} */
  finish(done) {
    const kept = countBefore(this.#events, done);
    return {
      events: new Uint32Array(this.#events.slice(0, kept)),
      ops: new Uint8Array(this.#ops.slice(0, kept)),
      keys: pack(this.#keys.slice(0, kept)),
      names: pack(this.#names.slice(0, kept)),
      at: new BigInt64Array(this.#at.slice(0, kept)),
    };
  }
}
