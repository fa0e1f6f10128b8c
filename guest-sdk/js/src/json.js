// JSON that keeps integers exact. The engine's own parser and writer do the work, and only text
// with a long run of digits takes a second, slower pass.

// 2^53 has 16 digits. Spelled out, this is ten times faster than `\d{16}`, since it can skip ahead.
const LONG_DIGITS = /\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d/;
// Passes over fractions, and over timestamps in microseconds.
const LARGE_INTEGER = /(?:^|[\s:,[])-?(?:9|\d\d)\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d/;
const INTEGER = /^-?\d+$/;
const LARGEST_INTEGER = 2 ** 64;
/** From here on, a number is written with an exponent. */
const LARGEST_PLAIN = 1e21;

/** @param {string} text */
export const hasLongDigits = (text) => LONG_DIGITS.test(text);

/** @param {string} text @returns {import("../types/index.js").Json} */
export function parseJson(text) {
  return LONG_DIGITS.test(text) && LARGE_INTEGER.test(text) ? JSON.parse(text, revive) : JSON.parse(text);
}

/** @param {string} _name @param {unknown} value @param {{ source: string }} [token] */
function revive(_name, value, token) {
  if (typeof value !== "number" || (value < 2 ** 53 && value > -(2 ** 53))) return value;
  if (!token) throw oldEngine();
  return INTEGER.test(token.source) ? BigInt(token.source) : value;
}

/** @param {unknown} value */
export function stringifyJson(value) {
  let text;
  try {
    text = JSON.stringify(value);
  } catch {
    // A bigint, most likely. Any other cause throws again.
    return JSON.stringify(value, exact);
  }
  if (text === undefined) throw new TypeError(`cannot write a value of type ${typeof value} as JSON`);
  if (text === "{}") refuseOpaque("", value);
  // Otherwise a division by zero would delete a row.
  if (text === "null") lossless("", value);
  return LONG_DIGITS.test(text) && LARGE_INTEGER.test(text) ? JSON.stringify(value, exact) : text;
}

/**
 * For what will be read back, and so must not turn into `null` or `{}` on the way.
 * @param {unknown} value
 */
export function stringifyState(value) {
  const text = stringifyJson(value);
  return text.includes("null") || text.includes("{}") ? JSON.stringify(value, lossless) : text;
}

/**
 * What `stringifyState` gives for each value, if that takes no second pass for any of them. One
 * search of all their text costs little more than a search of one.
 * @param {unknown[]} values
 */
export function stringifyOrdinaryStates(values) {
  const { stringify } = JSON;
  const texts = [];
  try {
    for (let i = 0, count = values.length; i < count; i++) texts[i] = stringify(values[i]) ?? "null";
  } catch {
    return undefined;
  }
  const all = texts.join();
  return all.includes("null") || all.includes("{}") || LONG_DIGITS.test(all) ? undefined : texts;
}

/** Whether `JSON.stringify` gives this text. @param {unknown} value @param {string} text */
export function isWrittenAs(value, text) {
  try {
    return JSON.stringify(value) === text;
  } catch {
    return false;
  }
}

/** @param {string} name @param {unknown} value */
function exact(name, value) {
  if (typeof value === "bigint") return raw(value.toString());
  if (typeof value !== "number") return value;
  const size = Math.abs(value);
  if (!(size >= 2 ** 53 && size < LARGEST_PLAIN)) return value;
  // As bare digits, it would be read back as a bigint.
  if (size > LARGEST_INTEGER) return raw(value.toExponential());
  throw new RangeError(`${label(name)} is ${value}, beyond 2^53, so it may have been rounded; use a BigInt`);
}

/** @param {string} name @param {unknown} value */
function lossless(name, value) {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new RangeError(`${label(name)} is ${value}, which JSON cannot store`);
  }
  if (typeof value === "object") refuseOpaque(name, value);
  return exact(name, value);
}

/** @param {string} name @param {unknown} value */
function refuseOpaque(name, value) {
  if (value instanceof Map || value instanceof Set || value instanceof Promise) {
    throw new TypeError(`${label(name)} is a ${value.constructor.name}, which JSON cannot hold`);
  }
}

/** @param {string} text @returns {unknown} */
function raw(text) {
  if (!("rawJSON" in JSON && typeof JSON.rawJSON === "function")) throw oldEngine();
  return JSON.rawJSON(text);
}

/** @param {string} name */
const label = (name) => (name === "" ? "the value" : `\`${name}\``);

const oldEngine = () => new Error("integers beyond 2^53 need Node.js 22, or `node --harmony-json-parse-with-source`");

/** @param {bigint} integer @returns {number} A bigint still, if a number would round it. */
export function narrow(integer) {
  const number = Number(integer);
  return Number.isSafeInteger(number) ? number : /** @type {never} */ (integer);
}
