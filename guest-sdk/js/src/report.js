// Logs and metrics, buffered and sent to weir once for each call.

/** @import * as wit from "../types/wit.js" */

/** Send early rather than let a busy function fill its memory. */
const MAX_BUFFERED = 256;
const MAX_SAMPLES = 4096;
/** weir cuts lines anyway, and handing over text is slow. */
const MAX_MESSAGE = 4096;

/** @type {wit.Line[]} */
let lines = [];
/** @type {Map<string, { name: string, instrument: wit.Instrument, samples: number[] }>} */
const metrics = new Map();
/** @type {wit.Report | undefined} */
let receiver;

/** Until this, as in a build or a unit test, reports go nowhere. @param {wit.Report} report */
export function connect(report) {
  receiver = report;
}

export function send() {
  if (lines.length === 0 && metrics.size === 0) return;
  const sampled = [...metrics.values()].map((metric) => ({ ...metric, samples: new Float64Array(metric.samples) }));
  receiver?.(lines, sampled);
  lines = [];
  metrics.clear();
}

/** @param {string} message */
export const shorten = (message) => (message.length > MAX_MESSAGE ? `${message.slice(0, MAX_MESSAGE)}…` : message);

/** @param {wit.Level} level @param {string} text */
export function log(level, text) {
  // That prefix is kept for the reason of a trap, and would keep this line from the log.
  const message = shorten(text.startsWith("fatal: ") ? ` ${text}` : text);
  if (lines.push({ level, message }) >= MAX_BUFFERED) send();
}

/** @param {wit.Instrument} instrument @param {string} name @param {number} sample */
function record(instrument, name, sample) {
  if (typeof name !== "string" || typeof sample !== "number") {
    throw new TypeError(`a ${instrument} takes a name and a number`);
  }
  const id = instrument + name;
  const samples = metrics.get(id)?.samples;
  if (!samples) {
    if (metrics.set(id, { name, instrument, samples: [sample] }).size >= MAX_BUFFERED) send();
  } else if (instrument === "counter") samples[0] += sample;
  else if (instrument === "gauge") samples[0] = sample;
  else if (samples.push(sample) >= MAX_SAMPLES) send();
}

/** @param {string} name */
export const count = (name, amount = 1) => record("counter", name, amount);
/** @param {string} name @param {number} value */
export const gauge = (name, value) => record("gauge", name, value);
/** @param {string} name @param {number} sample */
export const observe = (name, sample) => record("histogram", name, sample);
