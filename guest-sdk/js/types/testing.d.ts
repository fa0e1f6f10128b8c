/** Helps unit tests call a plugin's functions without WebAssembly. */

import type { Context, HeaderValue, Position, Processor, Untyped, Window } from "./index.js";

export interface Event {
  key?: unknown;
  value?: unknown;
  /** 0 by default. It is also the stream time and the wall time. */
  timestamp?: number;
  headers?: Record<string, HeaderValue>;
  window?: Window;
  position?: Position;
}

/** A context to pass to a function. */
export function context(event?: Event & { settings?: unknown }): Context;

export interface Effects {
  /** `port` is null for the main output. */
  records: { port: string | null; key: Untyped; value: Untyped; timestamp: number }[];
  /** `at` is null for a cancellation. */
  timers: { name: string; key: Untyped; at: number | null; wallClock: boolean }[];
}

export interface NodeOptions {
  settings?: unknown;
  stores?: string[];
  /** Each table's entries. */
  reads?: Record<string, Iterable<readonly [unknown, unknown]>>;
  ports?: string[];
}

/** A processor with stores in memory. An event that fails throws, and changes nothing. */
export class TestNode {
  constructor(processor: Processor, options?: NodeOptions);
  process(event: Event): Effects;
  /** Timers fire only when a test says so. */
  fireTimer(name: string, event: Event): Effects;
  runSchedule(name: string, event?: Event): Effects;
  /** A store's keys and values, in order. */
  entries(store: string): [Untyped, Untyped][];
}
