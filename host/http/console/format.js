// How figures, times and records are written. All times are in UTC, as in the log and in commands.

import { html } from "./dom.js";

/** @import { Cells, Counts, Health } from "./types.js" */

/** @param {number | null | undefined} value */
export function count(value) {
  return value?.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 }) ?? "unknown";
}

/** @param {number | string | null | undefined} moment */
export function time(moment) {
  const date = new Date(moment ?? NaN);
  return Number.isNaN(date.getTime()) ? "–" : date.toISOString().replace("T", " ").replace(".000", "");
}

/** @param {number} ms */
export function clock(ms) {
  return `${new Date(ms).toISOString().slice(11, 19)}Z`;
}

/** @param {string} name */
export function words(name) {
  return name.replaceAll("_", " ");
}

/** Sets what a message has in backticks as code. @param {string} message */
export function prose(message) {
  return html("span", {}, ...message.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part)));
}

/** @param {Cells} record @param {"key" | "value"} part */
export function cell(record, part) {
  const [json, text, base64] = [record[part], record[`${part}_text`], record[`${part}_base64`]];
  const shown = json ?? (text === undefined ? base64 && `base64:${base64}` : JSON.stringify(text));
  return shown ? html("code", { class: part }, shown) : "";
}

/** What a node does in a second, or `undefined` if that is unknown. @param {Health | undefined} health @param {string} node */
export function ratesOf(health, node) {
  if (!health?.rates) return undefined;
  return Object.hasOwn(health.rates, node) ? health.rates[node] : { records: 0, dropped: {} };
}

/** @param {Counts | undefined} rates */
export function flow(rates) {
  if (!rates) return "rate unknown";
  const dropped = Object.values(rates.dropped).reduce((sum, rate) => sum + rate, 0);
  return `${count(rates.records)}/s${dropped ? `, ${count(dropped)}/s dropped` : ""}`;
}
