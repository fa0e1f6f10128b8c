// The plugin that `tests/languages` runs. Its siblings are the same in the other languages.

import { readFileSync } from "node:fs";
import moment from "moment-timezone";
import SemVer from "semver/classes/semver.js";
import * as weir from "weir-sdk";
import type { Context, Json, ProcessorContext } from "weir-sdk";

interface Settings {
  minimum: number;
}

interface Order {
  amount: number;
  status: string;
}

interface Tally {
  sum: number;
  count: number;
}

/** One step for the processor `script`, such as `{"op": "put", "key": "a", "value": 1}`. */
interface Step {
  op: string;
  key?: string;
  end?: string;
  name?: string;
  at?: number;
  value?: Json;
}

const descend = (depth: number): number => descend(depth + 1) + 1;

/** Does the harm that `action` names, if any. The tests find lines by their `fault:` comments. */
function act(action: string) {
  const hoard = [];
  if (action === "error") throw new Error("asked to fail"); // fault: error
  if (action === "panic") throw new RangeError("asked to panic"); // fault: panic
  while (action === "spin") hoard.length = 0;
  while (action === "grow") hoard.push(new Uint8Array(1 << 20));
  if (action === "recurse") descend(0);
  if (action === "open") readFileSync("/data/rates.csv");
}

export const settings = weir.settings(({ minimum = 0 }): Settings => {
  if (typeof minimum !== "number") throw new TypeError("`minimum` must be a number");
  return { minimum };
});

export const at_least = weir.filter((number: number, { settings }: Context<Settings>) => number >= settings.minimum);

export const edit = weir.mapValues((order: Order) => {
  order.amount *= 2;
  order.status = "checked";
  return order;
});

/** Decodes any JSON and encodes it again. It receives nulls, unlike most of the others. */
export const wrap = weir.mapValues((value: Json) => [value], { nulls: true });

/** Exact for all 64-bit integers. Zero gives a tombstone. */
export const successor = weir.mapValues((number: number | bigint) => (number === 0 ? null : BigInt(number) + 1n));

export const shout = weir.mapValues((text: string) => text.toUpperCase());

export const reverse = weir.mapValues((bytes: Uint8Array) => bytes.reverse());

/** Uses a third-party package. */
export const major = weir.mapValues((version: string) => new SemVer(version).major);

/** The record's time in the zone that it names. */
export const local_time = weir.mapValues((zone: string, { timestamp }) => {
  if (!moment.tz.zone(zone)) throw new RangeError(`there is no time zone ${zone}`);
  return moment.tz(timestamp, zone).format("YYYY-MM-DD HH:mm");
});

/** Only this port has it. Each method would need `Intl`. */
export const localize = weir.mapValues((method: string, { timestamp }) => {
  const ways: Record<string, () => unknown> = {
    date: () => new Date(timestamp).toLocaleDateString("sv-SE", { timeZone: "Europe/Berlin" }),
    money: () => (1234.5).toLocaleString("de-DE", { style: "currency", currency: "EUR" }),
    numeric: () => "10".localeCompare("9", undefined, { numeric: true }),
    plain: () => Math.sign("10".localeCompare("9")),
  };
  return ways[method]() ?? null;
});

export const surroundings = weir.mapValues((_, { node, key, timestamp, headers, header, window, position }) => ({
  node,
  key,
  timestamp,
  headers: headers.map(({ name, value }) => [name, value]),
  trace: header("trace"),
  window: window && [window.start, window.end],
  position: position && [position.topic, position.partition, position.offset],
}));

export const announce = weir.mapValues((number: number) => {
  console.log("printed", number);
  console.warn(`logged ${number}`);
  weir.count("seen");
  weir.gauge("latest", number);
  weir.observe("sizes", number);
  return number;
});

export const misbehave = weir.mapValues((action: string) => {
  act(action);
  return action;
});

export const swap = weir.map((value: string, { key, timestamp }) => ({
  key: value,
  value: key,
  timestamp: timestamp + 1,
  headers: { secret: null, by: "swap" },
}));

export const spread = weir.flatMap((numbers: number[]) => numbers.map((value) => ({ value })));

export const sign = weir.branch((number: number) => (number === 0 ? null : number > 0 ? "positive" : "negative"));

/** A negative number has no key. */
export const parity = weir.key((number: number) => (number < 0 ? null : number % 2 === 0 ? "even" : "odd"));

export const seconds = weir.timestamp((number: number) => number * 1000);

export const by_length = weir.partitioner(
  (key: string, partitions) => new TextEncoder().encode(key).length % partitions,
);

/** Edits its left side, which no other pair may see. */
export const append = weir.joiner((left: number[], right: number) => {
  left.push(right);
  return left;
});

export const either = weir.joiner((left: number | null, right: number | null) => [left, right], { nulls: "both" });

export const concatenate = weir.reducer((text: string, more) => text + more);

/** What `tally` was at version 0: `[sum, count]`. */
export const old_tally = weir.aggregator({
  initial: () => [0, 0],
  add: ([sum, count], number: number) => [sum + number, count + 1],
});

/** Fails on 13, after it has changed its accumulator. */
export const tally = weir.aggregator({
  version: 1,
  initial: (): Tally => ({ sum: 0, count: 0 }),
  add(tally, number: number) {
    tally.sum += number;
    tally.count += 1;
    if (number === 13) act("error");
  },
  subtract: ({ sum, count }, number) => (count === 1 ? null : { sum: sum - number, count: count - 1 }),
  merge: (tally, other) => ({ sum: tally.sum + other.sum, count: tally.count + other.count }),
  finish: ({ sum, count }) => `${sum}/${count}`,
  migrate: ([sum, count]: [number, number]) => ({ sum, count }),
});

/** Has the version of `tally`, but not its accumulator. */
export const renamed_tally = weir.aggregator({
  version: 1,
  initial: () => ({ total: 0, count: 0 }),
  add: ({ total, count }, number: number) => ({ total: total + number, count: count + 1 }),
});

/** Lists each row's key, its group's key and its window's start. A null deletes the list. */
export const trail = weir.aggregator({
  nulls: true,
  initial: (): Json[] => [],
  add: (seen, value: Json, { key, groupKey, window }) =>
    value === null ? null : [...seen, [key, groupKey, window?.start ?? null]],
  subtract: (seen) => seen.slice(1),
});

/** What `script` was at version 0. It stores each value under its key. */
export const old_script = weir.processor((value: Json, { key, store }) => store("notes").put(key, value));

function perform({ op, key = "", end = "", name = "", at = 0, value = null }: Step, context: ProcessorContext) {
  const notes = context.store<Json, string>("notes");
  const emit = (value: Json) => context.emit({ value });
  switch (op) {
    case "put":
      return notes.put(key, value);
    case "get":
      return emit(notes.get(key));
    case "delete":
      return notes.delete(key);
    case "all":
      return emit([...notes.scan()]);
    case "prefix":
      return emit([...notes.scan({ prefix: key })]);
    case "down":
      return emit([...notes.scan({ from: key, to: end, reverse: true })]);
    case "look":
      return emit(context.table<Json>("prices").get(key));
    case "send":
      return context.emitTo(name, { key, value });
    case "set":
      return context.setTimer(name, at);
    case "set_for":
      return context.setTimer(name, at, { key });
    case "set_wall_clock":
      return context.setTimer(name, at, { wallClock: true });
    case "cancel":
      return context.cancelTimer(name);
    default:
      return act(op);
  }
}

export const script = weir.processor({
  version: 1,
  process(steps: Step[], context) {
    for (const step of steps) perform(step, context);
  },
  timer: (name, { key, timestamp, store, emit }) => emit({ value: [name, timestamp, store("notes").get(key)] }),
  schedules: {
    each_minute: {
      every: "1m",
      run: ({ emitTo, streamTime }) => emitTo("ticks", { key: "minute", value: streamTime }),
    },
    each_hour: {
      every: "1h",
      wallClock: true,
      run: ({ emitTo, wallTime }) => emitTo("ticks", { key: "hour", value: wallTime }),
    },
  },
  migrate: (stored, version, store) => [stored, version, store],
});
