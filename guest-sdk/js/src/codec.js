// Between the author's values and the three encodings. A cell is text, except in `bytes`.

/** @import * as wit from "../types/wit.js" */
/** @import { Cell } from "./column.js" */
import { splitBytes, splitText, toBytes, toText } from "./column.js";
import { hasLongDigits, parseJson, stringifyJson, stringifyState } from "./json.js";

/**
 * @typedef {object} Codec
 * @property {(column: wit.Column) => Cell[]} split
 * @property {(cell: Cell) => unknown} decode
 * @property {(value: unknown) => Cell} encode
 * @property {(value: unknown) => Cell} encodeState Refuses what `decode` would not restore.
 */

/** @type {Record<wit.Encoding, Codec>} */
export const CODECS = {
  json: {
    split: (column) => splitText(column),
    decode: (cell) => (cell === null ? null : parseJson(text(cell))),
    encode: encodeJson,
    encodeState(value) {
      const cell = stringifyState(defined(value));
      return cell === "null" ? null : cell;
    },
  },
  string: {
    split: (column) => splitText(column),
    decode: (cell) => (cell === null ? null : text(cell)),
    encode(value) {
      if (typeof value === "string") return value;
      if (value instanceof Uint8Array) return text(toText(value));
      const cell = encodeJson(value);
      // A date, say, should not gain quotes.
      return cell?.startsWith('"') ? JSON.parse(cell) : cell;
    },
    encodeState(value) {
      if (value === null || typeof value === "string") return value;
      throw misfit("state in the `string` format must be a string", value);
    },
  },
  bytes: {
    split: splitBytes,
    // Copies, since a function may change its argument or reuse its result.
    decode: (cell) => cell && cell.slice(),
    encode(value) {
      if (typeof value === "string") return toBytes(value);
      if (value === null || value instanceof Uint8Array) return value && new Uint8Array(value);
      throw misfit("the `bytes` format takes a Uint8Array or a string", value);
    },
    encodeState(value) {
      if (value === null || value instanceof Uint8Array) return value && new Uint8Array(value);
      throw misfit("state in the `bytes` format must be a Uint8Array", value);
    },
  },
};

/** @param {unknown} value */
function encodeJson(value) {
  if (value === undefined) defined(value);
  const cell = stringifyJson(value instanceof Uint8Array ? Array.from(value) : value);
  return cell === "null" ? null : cell;
}

/** A forgotten `return` must not delete a row. @param {unknown} value */
function defined(value) {
  if (value === undefined) throw new TypeError("got undefined; for a tombstone or no key, use null");
  return value;
}

/** @param {string} rule @param {unknown} value */
const misfit = (rule, value) => new TypeError(`${rule}, not ${typeof defined(value)}`);

/** @param {string | Uint8Array} cell */
function text(cell) {
  if (typeof cell !== "string") throw new TypeError("it is not UTF-8");
  return cell;
}

/** For a key that names something. @param {Codec} codec @param {unknown} key */
export function encodeKey(codec, key) {
  const cell = key === undefined ? null : codec.encode(key);
  if (cell === null) throw new TypeError(`a key cannot be ${key} here`);
  return cell;
}

/** Equal for equal cells of one encoding. @param {Cell} cell */
export const identity = (cell) => (typeof cell === "string" ? cell : `\ud800${cell}`);

/** @param {string} role @param {unknown} error */
const unreadable = (role, error) =>
  new Error(`cannot read the ${role}: ${error instanceof Error ? error.message : error}`);

/** @param {Codec} codec @param {Cell} cell @param {string} role What to call it in an error. */
export function decode(codec, cell, role) {
  try {
    return codec.decode(cell);
  } catch (error) {
    throw unreadable(role, error);
  }
}

/**
 * Ordinary JSON is that for which `JSON.parse` is enough. Finding that out for a whole column costs
 * less than for each cell.
 * @param {Codec} codec @param {wit.Column} column
 */
export function split(codec, column) {
  const whole = codec === CODECS.json ? toText(column.data) : undefined;
  const cells = whole === undefined ? codec.split(column) : splitText(column, whole);
  return { cells, isOrdinaryJson: typeof whole === "string" && !hasLongDigits(whole) };
}

/**
 * Returns a function that decodes a cell afresh each time. It gives null beyond the column.
 * @param {Codec} codec @param {wit.Column} column @param {string} role
 */
export const reader = (codec, column, role) => readerOf(codec, split(codec, column), role);

/**
 * The same for cells that are already split.
 * @param {Codec} codec @param {ReturnType<typeof split>} column @param {string} role
 * @returns {(index: number) => unknown}
 */
export function readerOf(codec, { cells, isOrdinaryJson }, role) {
  if (!isOrdinaryJson) return (index) => decode(codec, cells[index] ?? null, role);
  const { parse } = JSON;
  return (index) => {
    const cell = cells[index] ?? null;
    try {
      return typeof cell === "string" ? parse(cell) : codec.decode(cell);
    } catch (error) {
      throw unreadable(role, error);
    }
  };
}

/**
 * Like `reader`, for rows that are read several times in a row. A flat object is then only copied.
 * @param {Codec} codec @param {wit.Column} column @param {string} role
 * @returns {(index: number) => unknown}
 */
export function repeatingReader(codec, column, role) {
  const parts = split(codec, column);
  const read = readerOf(codec, parts, role);
  if (codec !== CODECS.json) return read;
  let last = -1;
  /** @type {object | undefined} */
  let flat;
  return (index) => {
    if (index !== last) {
      last = index;
      flat = undefined;
      return read(index);
    }
    if (flat) return Object.assign({}, flat);
    const value = read(index);
    flat = flatCopy(parts.cells[index], value);
    return value;
  };
}

/**
 * A copy of the value of a JSON cell, if `Object.assign` copies it whole and shares nothing.
 * @param {Cell} cell @param {unknown} value
 * @returns {object | undefined}
 */
export function flatCopy(cell, value) {
  const isFlat = typeof cell === "string" && cell[0] === "{" && !cell.includes("{", 1) && !cell.includes("[");
  return isFlat && !Object.hasOwn(Object(value), "__proto__") ? Object.assign({}, value) : undefined;
}
