// Between the WIT's columns and arrays of cells. A call into the engine costs more than the bytes
// that it converts, so text is converted a whole column at a time.

/** @import * as wit from "../types/wit.js" */
/** @typedef {string | Uint8Array | null} Cell */

const NULL = -1;
const PARENT = -2;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** @type {wit.Column} */
export const EMPTY = { data: new Uint8Array(), lengths: new Int32Array() };

/** @param {string | Uint8Array} cell */
export const toBytes = (cell) => (typeof cell === "string" ? encoder.encode(cell) : cell);

/** @param {Uint8Array} bytes @returns {string | Uint8Array} The bytes, if they are not UTF-8. */
export function toText(bytes) {
  try {
    return decoder.decode(bytes);
  } catch {
    return bytes;
  }
}

/** @param {wit.Column} column @returns {(Uint8Array | null)[]} */
export function splitBytes(column) {
  // The bindings run under another global object, so their arrays fail `instanceof Uint8Array`.
  const data = new Uint8Array(column.data);
  const lengths = new Int32Array(column.lengths);
  const cells = [];
  for (let i = 0, start = 0, count = lengths.length; i < count; i++) {
    const length = lengths[i];
    cells[i] = length < 0 ? null : data.subarray(start, (start += length));
  }
  return cells;
}

/**
 * @param {wit.Column} column
 * @param {string | Uint8Array} text All of its data.
 * @returns {Cell[]}
 */
export function splitText(column, text = toText(column.data)) {
  if (typeof text !== "string" || text.length !== column.data.length) {
    return splitBytes(column).map((bytes) => bytes && toText(bytes));
  }
  const lengths = new Int32Array(column.lengths);
  const cells = [];
  for (let i = 0, start = 0, count = lengths.length; i < count; i++) {
    const length = lengths[i];
    cells[i] = length < 0 ? null : text.substring(start, (start += length));
  }
  return cells;
}

/** @param {(Cell | undefined)[]} cells Undefined keeps the parent's. @returns {wit.Column} */
export function pack(cells) {
  const lengths = new Int32Array(cells.length);
  let isText = true;
  for (let i = 0, count = cells.length; i < count; i++) {
    const cell = cells[i];
    if (typeof cell === "string") lengths[i] = cell.length;
    else if (cell) isText = false;
    else lengths[i] = cell === null ? NULL : PARENT;
  }
  if (isText) {
    const text = cells.join("");
    const data = encoder.encode(text);
    if (data.length === text.length) return { data, lengths };
  }
  const parts = [];
  for (let i = 0, count = cells.length; i < count; i++) {
    const cell = cells[i];
    if (!cell) continue;
    const bytes = toBytes(cell);
    lengths[i] = bytes.length;
    parts.push(bytes);
  }
  return { data: concatenate(parts), lengths };
}

/** @param {Uint8Array[]} parts */
export function concatenate(parts) {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  for (let i = 0, start = 0; i < parts.length; start += parts[i++].length) whole.set(parts[i], start);
  return whole;
}
