// Calls the instance that served the page.

import { parseRows } from "./verbatim.js";

const TOKEN = "weir.token";
/** Longer than an instance takes over any request. */
const TIMEOUT_MS = 15_000;

/** An error that the instance has explained, or a name that it does not have. */
export class Refusal extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** The token is kept for this tab only. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (/** @type {string} */ text) => sessionStorage.setItem(TOKEN, text),
};

/** @param {(string | number)[]} path @param {Record<string, string>} query @param {AbortSignal} signal */
export async function open(path, query, signal) {
  const headers = new Headers(token.get() ? { authorization: `Bearer ${token.get()}` } : {});
  const url = `v1/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(query)}`;
  // With a cache, a browser makes tabs that ask for the same URL wait for each other.
  const response = await fetch(url, { headers, signal, cache: "no-store" });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Refusal(error?.code ?? "unavailable", error?.message ?? `the answer was ${response.status}`);
}

/** @param {(string | number)[]} path @param {Record<string, string>} [query] @param {number} [timeoutMs] */
export async function get(path, query = {}, timeoutMs = TIMEOUT_MS) {
  return (await open(path, query, AbortSignal.timeout(timeoutMs))).json();
}

/** The same for an answer with rows. @param {string[]} path @param {Record<string, string>} query */
export async function getRows(path, query) {
  return parseRows(await (await open(path, query, AbortSignal.timeout(TIMEOUT_MS))).text());
}

/** Whether asking again could help. @param {unknown} error */
export function isTransient(error) {
  return !(error instanceof Refusal) || error.code === "unavailable";
}

/** @param {unknown} error */
export function explain(error) {
  const text = error instanceof Refusal ? error.message : "this instance does not answer";
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;
}

/** @param {number} ms */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
