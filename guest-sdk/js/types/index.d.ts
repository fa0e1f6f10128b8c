/**
 * weir plugins in JavaScript and TypeScript. Export what these functions return; a pipeline calls
 * it by the exported name. Times are Unix milliseconds.
 */

// Without this, a declaration file exports all of its names.
export {};

/** JSON as weir reads it: an integer that a `number` cannot hold exactly is a `bigint`. */
export type Json = null | boolean | number | bigint | string | Json[] | { [name: string]: Json };

/** The default for settings and keys, so that plain JavaScript needs no annotations. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Untyped = any;

export interface Header {
  readonly name: string;
  /** As text. What is not UTF-8 becomes U+FFFD. */
  readonly value: string | null;
  readonly bytes: Uint8Array | null;
}

export interface Window {
  readonly start: number;
  /** Exclusive for tumbling and hopping windows, inclusive for sliding windows and sessions. */
  readonly end: number;
}

export interface Position {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
}

/** The record that a function is called for. It is valid only until the function returns. */
export interface Context<Settings = Untyped, Key = Untyped> {
  readonly settings: Settings;
  /** The name of the pipeline's node. */
  readonly node: string;
  /** Where an aggregator has no record, as in `merge` and `finish`, the group's key. */
  readonly key: Key;
  /** What an aggregator is aggregating under. It differs from `key` when a table is regrouped. */
  readonly groupKey: Untyped;
  /** -1 where there is no record. */
  readonly timestamp: number;
  readonly headers: Header[];
  /** The text of the last header with this name. */
  header(name: string): string | null;
  readonly window: Window | null;
  /** Null if no single record caused this call, as with a timer. */
  readonly position: Position | null;
}

export type HeaderValue = string | Uint8Array | null;

/** A record to pass on. What it leaves out stays as the input has it. */
export interface Output<Value = unknown, Key = unknown> {
  key?: Key | null;
  /** Null makes a tombstone. */
  value?: Value | null;
  timestamp?: number;
  /** An object replaces the headers that it names, and null removes one. A list replaces all. */
  headers?: Record<string, HeaderValue> | Iterable<readonly [string, HeaderValue]>;
}

/** Null values skip a function, and are counted, unless it has `nulls: true`. */
interface Options {
  nulls?: boolean;
}

/** Marks a function of one value, and returns one that a unit test can call. */
type Kind<Result> = <F extends (value: Untyped, context: Context) => Result>(run: F, options?: Options) => F;

type Defined = NonNullable<unknown> | null;

/** Says whether to keep the record. */
export const filter: Kind<boolean>;
/** Returns the new value, or null for a tombstone. */
export const mapValues: Kind<Defined>;
/** Returns one record. */
export const map: Kind<Output>;
/** Returns or yields any number of records. */
export const flatMap: Kind<Iterable<Output>>;
/** Returns a port's name, or nothing to drop the record. */
export const branch: Kind<string | null | undefined>;
/** Returns a key or a topic's name, or null for none. */
export const key: Kind<Defined>;
/** Returns the record's time. */
export const timestamp: Kind<number | bigint | Date>;

/** Returns the key's partition, counted from 0. */
export function partitioner<F extends (key: Untyped, partitions: number, context: Context) => number>(run: F): F;

/** Returns the joined value. `nulls` names the sides that may be absent. */
export function joiner<F extends (left: Untyped, right: Untyped, context: Context) => Defined>(
  run: F,
  options?: { nulls?: "left" | "right" | "both" },
): F;

/** Returns the next accumulator, nothing after changing it in place, or null to delete the row. */
export type Update<State, Value, Settings = Untyped> = (
  accumulator: State,
  value: Value,
  context: Context<Settings>,
) => State | null | void;

export interface Reducer<State, Value = State, Result = unknown, Settings = Untyped> extends Options {
  add: Update<State, Value, Settings>;
  /** Needed to aggregate a table. */
  subtract?: Update<State, Value, Settings>;
  /** Needed for sessions. A reducer merges with `add` by default. */
  merge?: Update<State, State, Settings>;
  /** Makes the result, if that is not the accumulator itself. It must not change the accumulator. */
  finish?: (accumulator: State, context: Context<Settings>) => Result;
  /** Stamped on what is stored; 0 by default. */
  version?: number;
  /** Converts an accumulator that was stored under another version. */
  migrate?: (stored: Untyped, version: number, context: Context<Settings>) => State | null;
}

export interface Aggregator<State, Value, Result = unknown, Settings = Untyped> extends Reducer<
  State,
  Value,
  Result,
  Settings
> {
  initial: (context: Context<Settings>) => State;
}

export function aggregator<State, Value = Untyped, Result = unknown, Settings = Untyped>(
  parts: Aggregator<State, Value, Result, Settings>,
): Aggregator<State, Value, Result, Settings>;

/** An aggregator that starts from its first value. A bare function is its `add`. */
export function reducer<State = Untyped, Result = unknown, Settings = Untyped>(
  parts: Reducer<State, State, Result, Settings> | Update<State, State, Settings>,
): Reducer<State, State, Result, Settings>;

export interface Range<Key> {
  /** Inclusive. */
  from?: Key;
  /** Exclusive. */
  to?: Key;
  /** For keys that are text; instead of `from` and `to`. */
  prefix?: string;
  reverse?: boolean;
}

export interface Table<Value = Untyped, Key = Untyped> {
  /** A copy of the key's value, or null. The event's own key is fastest, being fetched in bulk. */
  get(key: Key): Value | null;
  /** Entries in the order of their keys' bytes. The one just given may be changed or deleted. */
  scan(range?: Range<Key>): Iterable<[Key, Value]>;
}

export interface Store<Value = Untyped, Key = Untyped> extends Table<Value, Key> {
  /** A null value deletes the key. */
  put(key: Key, value: Value | null): void;
  delete(key: Key): void;
}

/** What a processor acts through. If it throws, all that it did for that event is dropped. */
export interface ProcessorContext<Settings = Untyped, Key = Untyped> extends Context<Settings, Key> {
  /** The latest timestamp that the task has seen. */
  readonly streamTime: number;
  /** The clock when the batch began. */
  readonly wallTime: number;
  emit(record: Output): void;
  emitTo(port: string, record: Output): void;
  /** One of the node's `stores`. */
  store<Value = Untyped, StoreKey = Untyped>(name: string): Store<Value, StoreKey>;
  /** One of the node's `reads`. */
  table<Value = Untyped, TableKey = Untyped>(name: string): Table<Value, TableKey>;
  /** Sets or moves the timer of this name and key, by default the event's key on stream time. */
  setTimer(name: string, at: number, options?: { key?: Key; wallClock?: boolean }): void;
  cancelTimer(name: string, options?: { key?: Key }): void;
}

export interface Schedule<Settings = Untyped> {
  /** Milliseconds, or a duration such as `"10s"`. */
  every: number | string | ((settings: Settings) => number | string);
  wallClock?: boolean;
  run: (context: ProcessorContext<Settings>) => void;
}

export interface Processor<Value = Untyped, Settings = Untyped> extends Options {
  process: (value: Value, context: ProcessorContext<Settings>) => void;
  /** Runs when a timer fires, with the timer's key and time. */
  timer?: (name: string, context: ProcessorContext<Settings>) => void;
  schedules?: Record<string, Schedule<Settings>>;
  /** Stamped on what is stored; 0 by default. */
  version?: number;
  /** Converts a value that was stored under another version, when it is read. */
  migrate?: (stored: Untyped, version: number, store: string, context: Context<Settings>) => Defined;
}

/** A bare function is its `process`. */
export function processor<Value = Untyped, Settings = Untyped>(
  parts: Processor<Value, Settings> | Processor<Value, Settings>["process"],
): Processor<Value, Settings>;

/** Checks the plugin's settings at start, and returns what functions get as `context.settings`. */
export function settings<F extends (settings: Untyped) => Defined>(check: F): F;

/** Adds to a counter, 1 by default. Like every metric, it also counts work that weir repeats. */
export function count(name: string, amount?: number): void;
export function gauge(name: string, value: number): void;
/** Adds a sample to a histogram. */
export function observe(name: string, sample: number): void;

/** `JSON.parse` that reads large integers as `bigint`, for JSON in text, keys or headers. */
export function parseJson(text: string): Json;
/** `JSON.stringify` that writes a `bigint`, and refuses an integer that may have been rounded. */
export function stringifyJson(value: unknown): string;
