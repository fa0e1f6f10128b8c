// Runs weir's plan for a batch over accumulators that are decoded once and encoded on demand.

/** @import * as wit from "../types/wit.js" */
/** @import { Binding } from "./binding.js" */
/** @import { Codec } from "./codec.js" */
/** @import { Cell } from "./column.js" */
/** @import { Call } from "./context.js" */
import { CODECS, decode, flatCopy, reader, readerOf, repeatingReader, split } from "./codec.js";
import { EMPTY, pack } from "./column.js";
import { Context, NO_ROW } from "./context.js";
import { explain } from "./explain.js";
import { hasLongDigits, isWrittenAs, stringifyOrdinaryStates } from "./json.js";
import { Shape } from "./shape.js";
import { cells } from "./stateless.js";

const [ADD, SUBTRACT, MERGE, COPY, ENCODE, FINISH, CHECK] = [0, 1, 2, 3, 4, 5, 6];

/** A slot's accumulator is null if absent, and undefined while it is only encoded. */
class Slots {
  /** @type {unknown[]} */
  accumulators;

  /** @param {Codec} codec @param {wit.Column} stored */
  constructor(codec, stored) {
    const column = split(codec, stored);
    this.codec = codec;
    this.cells = column.cells;
    this.read = readerOf(codec, column, "accumulator");
    this.accumulators = new Array(this.cells.length).fill(undefined);
  }

  /** @param {number} slot */
  get(slot) {
    const accumulator = this.accumulators[slot];
    return accumulator === undefined ? (this.accumulators[slot] = this.read(slot)) : accumulator;
  }

  /** @param {number} slot */
  encode(slot) {
    const accumulator = this.accumulators[slot];
    return accumulator === undefined ? this.cells[slot] : this.codec.encodeState(accumulator);
  }

  /** Gives nothing if any needs `encode`. @param {Uint32Array} slots */
  encodeOrdinary(slots) {
    if (this.codec !== CODECS.json) return undefined;
    const { accumulators } = this;
    const chosen = [];
    for (let i = 0, count = slots.length; i < count; i++) chosen[i] = accumulators[slots[i]];
    return stringifyOrdinaryStates(chosen);
  }

  /** @param {number} slot @param {number} source */
  copy(slot, source) {
    const cell = (this.cells[slot] = this.encode(source));
    this.accumulators[slot] = undefined;
    // This cell may have a large integer, where the stored ones had none.
    if (typeof cell === "string" && hasLongDigits(cell)) {
      this.read = readerOf(this.codec, { cells: this.cells, isOrdinaryJson: false }, "accumulator");
    }
  }
}

/** Checks the `result` that replaces an accumulator. @param {unknown} accumulator @param {unknown} result */
function updated(accumulator, result) {
  if (typeof accumulator !== "object") {
    if (result === undefined) throw new TypeError("the function must return the next accumulator, or null");
    return result;
  }
  // Such as `(list, item) => list.push(item)`, which would replace the list with its length.
  if (typeof result !== "object") {
    throw new TypeError(`the function returned a ${typeof result}; after changing an accumulator, return nothing`);
  }
  return result;
}

class Fold {
  /** @type {Cell[]} */ states = [];
  /** @type {Cell[]} */ results = [];
  /** @type {number[]} */ emptied = [];
  /** @type {Map<Codec, (row: number) => unknown>} */
  #readers = new Map();
  /** The first initial value, or null unless it is flat. @type {{ text: string, value: object } | null | undefined} */
  #flatInitial;

  /** @param {Call} call @param {wit.Column} stored */
  constructor(call, stored) {
    this.call = call;
    this.slots = new Slots(call.binding.state, stored);
    this.context = new Context(call);
    this.value = this.#values();
  }

  #values() {
    const codec = this.call.binding.input.value;
    const values = this.#readers.get(codec) ?? repeatingReader(codec, this.call.batch.values, "value");
    this.#readers.set(codec, values);
    return values;
  }

  /** @param {Binding} binding */
  rebind(binding) {
    this.call.rebind(binding);
    this.value = this.#values();
  }

  /** @param {number} op @param {number} slot @param {number} operand */
  step(op, slot, operand) {
    const { call, slots } = this;
    call.row = op === SUBTRACT ? operand : NO_ROW;
    if (op === ENCODE) this.states.push(slots.encode(slot));
    else if (op === FINISH) this.results.push(this.finish(slot));
    else if (op === COPY) slots.copy(slot, operand);
    else if (op === SUBTRACT) {
      if (slots.get(slot) !== null) this.update("subtract", slot, this.value(operand));
    } else if (op === MERGE) {
      if (slots.get(operand) !== null) this.update("merge", slot, slots.get(operand));
    } else if (op === CHECK) this.shape().checkStored(slots.get(slot));
    else throw new Error(`this SDK does not know the aggregation step ${op}`);
  }

  /**
   * The interpreter takes long over each call, so the usual case makes few.
   * @param {"add" | "subtract" | "merge"} part @param {number} slot @param {unknown} operand
   */
  update(part, slot, operand) {
    const slots = this.slots;
    const binding = this.call.binding;
    const code = binding.code;
    const current = slots.accumulators[slot] ?? slots.get(slot) ?? (code.initial && this.initial());
    let next = operand;
    if (current !== undefined) {
      const result = code[part](current, operand, this.context);
      const isInPlace = result === current || (result === undefined && typeof current === "object");
      next = isInPlace ? current : updated(current, result);
    }
    slots.accumulators[slot] = next;
    if (next === null) this.emptied.push(this.call.step);
    else if ((binding.shape ?? this.shape()).checkNumbers(next)) {
      this.shape().refuseRenamed(decode(slots.codec, slots.cells[slot], "accumulator"));
    }
  }

  shape() {
    const { binding } = this.call;
    if (binding.shape) return binding.shape;
    try {
      return (binding.shape = new Shape(binding.code.initial ? this.initial() : null));
    } catch {
      // `initial` may need a record. Any other fault shows when a key first needs it.
      return new Shape(null);
    }
  }

  /** A copy, in case `initial` gives every key the same object. */
  initial() {
    const { code, state } = this.call.binding;
    const initial = code.initial(this.context) ?? null;
    if (initial === null) throw new TypeError("`initial` must return an accumulator");
    if (typeof initial !== "object") return initial;
    const known = this.#flatInitial;
    if (known && state === CODECS.json && isWrittenAs(initial, known.text)) return Object.assign({}, known.value);
    const value = state.decode(state.encodeState(initial));
    if (known === undefined && state === CODECS.json) {
      // Other text could stand for other values too, as `null` does for NaN.
      const text = stringifyOrdinaryStates([initial])?.[0];
      const flat = text && flatCopy(text, value);
      this.#flatInitial = flat ? { text, value: flat } : null;
    }
    return value;
  }

  /** @param {number} slot */
  finish(slot) {
    const { code, output } = this.call.binding;
    if (!code.finish) return this.slots.encode(slot);
    const accumulator = this.slots.get(slot);
    return accumulator === null ? null : output.value.encode(code.finish(accumulator, this.context));
  }
}

/**
 * @param {Call} call @param {Binding[]} bindings @param {wit.Column} stored @param {wit.Plan} plan
 * @returns {wit.Folded}
 */
export function fold(call, bindings, stored, plan) {
  const run = new Fold(call, stored);
  // The bindings' arrays belong to another global object, and are slower to read.
  const [handles, slots, operands] = [plan.handles, plan.slots, plan.operands].map((list) => new Uint32Array(list));
  const ops = new Uint8Array(plan.ops);
  // A plan ends by encoding what it has changed.
  let ending = ops.length;
  while (ending > 0 && ops[ending - 1] === ENCODE) ending--;
  try {
    for (let step = 0, steps = ops.length; step < steps; step++) {
      const last = step === ending && run.slots.encodeOrdinary(slots.subarray(ending));
      if (last) {
        run.states = run.states.concat(last);
        break;
      }
      call.step = step;
      if (bindings[handles[step]] !== call.binding) run.rebind(bindings[handles[step]]);
      if (ops[step] === ADD) run.update("add", slots[step], run.value((call.row = operands[step])));
      else run.step(ops[step], slots[step], operands[step]);
    }
  } catch (error) {
    const failure = { row: call.step, message: explain(error) };
    return { states: EMPTY, results: EMPTY, emptied: new Uint32Array(run.emptied), failure };
  }
  return { states: pack(run.states), results: pack(run.results), emptied: new Uint32Array(run.emptied) };
}

/** @param {Call} call Its values are the stored accumulators. @param {number} version */
export function migrate(call, version) {
  const { code, state } = call.binding;
  const stored = reader(state, call.batch.values, "stored accumulator");
  const context = new Context(call);
  // The keys are the slots'.
  call.keyCodec = call.binding.second.key;
  return cells(call, call.rows, (row) => {
    const accumulator = stored(row);
    return accumulator === null ? null : state.encodeState(code.migrate(accumulator, version, context));
  });
}
