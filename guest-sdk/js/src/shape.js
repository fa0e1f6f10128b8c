// An accumulator has no type but the shape of its initial value.

/** @import { Untyped } from "../types/index.js" */

/** They are looked at after every update, so a long list of counters is not. */
const MOST_NUMBERS = 16;

/** @param {unknown} value */
function kindOf(value) {
  if (Array.isArray(value)) return "array";
  if (value === null) return "null";
  return typeof value === "bigint" ? "number" : typeof value;
}

/** @param {unknown} value */
const isContainer = (value) => ["array", "object"].includes(kindOf(value));

/** @param {Untyped} value @param {string[]} path @returns {Generator<string[]>} */
function* numbersIn(value, path) {
  if (kindOf(value) === "number") yield path;
  else if (isContainer(value)) for (const name in value) yield* numbersIn(value[name], [...path, name]);
}

/**
 * Describes a member that only `stored` has, where only `initial` has one of the same kind.
 * @param {Untyped} initial @param {Untyped} stored @returns {string | undefined}
 */
function renamedMember(initial, stored) {
  if (kindOf(initial) !== "object" || kindOf(stored) !== "object") return undefined;
  const gone = Object.keys(stored).filter((name) => !Object.hasOwn(initial, name));
  for (const [name, item] of Object.entries(initial)) {
    if (Object.hasOwn(stored, name)) {
      const inner = renamedMember(item, stored[name]);
      if (inner) return inner;
    } else if (item !== undefined) {
      const old = gone.find((old) => item === null || kindOf(item) === kindOf(stored[old]));
      if (old !== undefined) return `the accumulator has \`${old}\`, where the initial value has \`${name}\``;
    }
  }
  return undefined;
}

/** Its first words make weir halt, whatever `on_error` says. @param {string} cause */
const stateError = (cause) =>
  new Error(
    `stored state does not fit: ${cause}; if its form has changed, raise the function's \`version\` and add \`migrate\``,
  );

export class Shape {
  #initial;
  /** @type {string[][]} */
  #numbers = [];
  /** The same by name, if all are members of the accumulator itself. @type {string[] | undefined} */
  #members;

  /** @param {unknown} initial Null if there is none. */
  constructor(initial) {
    this.#initial = initial;
    for (const path of numbersIn(initial, [])) if (this.#numbers.push(path) === MOST_NUMBERS) break;
    if (this.#numbers.every((path) => path.length === 1)) this.#members = this.#numbers.flat();
  }

  /** What a deployment asks of a stored accumulator. @param {unknown} stored */
  checkStored(stored) {
    const [found, wanted] = [kindOf(stored), kindOf(this.#initial)];
    if (stored !== null && isContainer(this.#initial) && found !== wanted) {
      throw stateError(`the accumulator is of type ${found}, not ${wanted}`);
    }
    this.refuseRenamed(stored);
  }

  /** @param {unknown} stored */
  refuseRenamed(stored) {
    const cause = renamedMember(this.#initial, stored);
    if (cause) throw stateError(cause);
  }

  /**
   * Refuses text where a number began, which is what `+` makes of `0` and `"120"`.
   * @param {Untyped} accumulator
   * @returns {boolean} Whether such a number has become NaN, as it does when it was undefined.
   */
  checkNumbers(accumulator) {
    const members = this.#members;
    if (members) {
      let left = members.length;
      let member;
      while (left > 0 && typeof (member = accumulator?.[members[left - 1]]) === "number" && member === member) left--;
      if (left === 0) return false;
    }
    const numbers = this.#numbers;
    let hasNaN = false;
    // Iterators would cost the interpreter more than the checks do.
    for (let i = 0; i < numbers.length; i++) {
      const path = numbers[i];
      let value = accumulator;
      for (let depth = 0; depth < path.length; depth++) value = value?.[path[depth]];
      if (typeof value === "string") {
        const what = path.length > 0 ? `\`${path.join(".")}\`` : "the accumulator";
        throw new TypeError(`${what} began as a number, and is now the string ${JSON.stringify(value)}`);
      }
      if (value !== value) hasNaN = true;
    }
    return hasNaN;
  }
}
