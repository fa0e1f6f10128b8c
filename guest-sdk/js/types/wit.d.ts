/** The types of wit/plugin.wit, as componentize-js passes them. */

export interface Column {
  data: Uint8Array;
  lengths: Int32Array;
}
export interface Batch {
  keys: Column;
  values: Column;
  timestamps: BigInt64Array;
}
export interface Failure {
  row: number;
  message: string;
}
export interface Cells {
  values: Column;
  failures: Failure[];
}
export interface Numbers {
  values: BigInt64Array;
  failures: Failure[];
}
export interface Output {
  parents: Uint32Array;
  ports: Uint32Array;
  rows: Batch;
  fields: { name: string; cells: Column }[];
}

export type Level = "debug" | "info" | "warn" | "error";
export type Instrument = "counter" | "gauge" | "histogram";
export interface Line {
  level: Level;
  message: string;
}
export interface Metric {
  name: string;
  instrument: Instrument;
  samples: Float64Array;
}

export type Report = (lines: Line[], metrics: Metric[]) => void;

export interface Plan {
  handles: Uint32Array;
  ops: Uint8Array;
  slots: Uint32Array;
  operands: Uint32Array;
}
export interface Folded {
  states: Column;
  results: Column;
  emptied: Uint32Array;
  failure?: Failure;
}

export interface Writes {
  events: Uint32Array;
  stores: Uint32Array;
  keys: Column;
  values: Column;
}
export interface Found {
  values: Column;
  versions: Uint32Array;
}
export interface Span {
  start?: Uint8Array;
  end?: Uint8Array;
  reverse: boolean;
  limit: number;
}
export interface Page {
  keys: Column;
  found: Found;
  more: boolean;
}

export interface Schedule {
  name: string;
  intervalMs: bigint;
  wallClock: boolean;
}
export interface Events {
  kinds: Uint8Array;
  rows: Batch;
  streamTimes: BigInt64Array;
  fences: BigInt64Array;
  wallTime: bigint;
}
export interface Timers {
  events: Uint32Array;
  ops: Uint8Array;
  keys: Column;
  names: Column;
  at: BigInt64Array;
}
export interface Effects {
  done: number;
  failure?: string;
  output: Output;
  unsent: Writes;
  timers: Timers;
}

/** The interfaces `host` and `state`. */
export interface Host {
  fetch(input: number, name: string): Column | undefined;
  get(store: number, keys: Column): Found;
  scan(store: number, bounds: Span, unsent: Writes): Page;
}

export type Encoding = "json" | "string" | "bytes";
export interface Encodings {
  key: Encoding;
  value: Encoding;
}
export interface StoreSpec extends Encodings {
  name: string;
  read_only?: boolean;
}

/** The `node` argument of `setup.bind`. */
export interface Node {
  name: string;
  inputs: Encodings[];
  output: Encodings;
  stores?: StoreSpec[];
  ports?: { name: string }[];
}
