// A record's headers in one cell, as `host.fetch` describes it.

/** @import { Header, HeaderValue } from "../types/index.js" */
import { concatenate, toBytes } from "./column.js";

/** @typedef {readonly [string | Uint8Array, HeaderValue]} Pair */

const lenient = new TextDecoder("utf-8", { ignoreBOM: true });

/** @param {Uint8Array | null} cell */
function unpackHeaders(cell) {
  /** @type {[Uint8Array, Uint8Array | null][]} */
  const pairs = [];
  if (!cell) return pairs;
  let at = 0;
  const part = () => {
    const length = cell[at++] | (cell[at++] << 8) | (cell[at++] << 16) | (cell[at++] << 24);
    return length < 0 ? null : cell.subarray(at, (at += length));
  };
  while (at < cell.length) pairs.push([part() ?? new Uint8Array(), part()]);
  return pairs;
}

/** @param {Uint8Array | null} cell @returns {Header[]} */
export function readHeaders(cell) {
  return unpackHeaders(cell).map(([name, bytes]) => ({
    name: lenient.decode(name),
    value: bytes && lenient.decode(bytes),
    bytes: bytes && bytes.slice(),
  }));
}

/** @param {Iterable<Pair>} pairs */
export function packHeaders(pairs) {
  const parts = [];
  for (const [name, value] of pairs) {
    if (!isPart(name) || !(value === null || isPart(value))) {
      throw new TypeError(`the header \`${name}\` must be a string, a Uint8Array or null`);
    }
    for (const bytes of [toBytes(name), value === null ? null : toBytes(value)]) {
      const length = bytes ? bytes.length : -1;
      parts.push(Uint8Array.of(length, length >> 8, length >> 16, length >> 24));
      if (bytes) parts.push(bytes);
    }
  }
  return concatenate(parts);
}

/** @param {Uint8Array | null} cell @param {Record<string, HeaderValue>} edits */
export function editHeaders(cell, edits) {
  const kept = unpackHeaders(cell).filter(([name]) => !Object.hasOwn(edits, lenient.decode(name)));
  return packHeaders([...kept, ...Object.entries(edits).filter(([, value]) => value !== null)]);
}

/** @param {unknown} part */
const isPart = (part) => typeof part === "string" || part instanceof Uint8Array;
