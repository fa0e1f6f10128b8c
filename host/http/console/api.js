// The instance's HTTP routes, as far as the console reads them.

/**
 * @typedef {{ name: string, kind: string, operation: string, to: string[] }} Node
 * @typedef {{ from: string, to: string, lookup: boolean }} Link
 * @typedef {{ nodes: Node[], links: Link[] }} Topology
 * @typedef {{ records: number, dropped: Record<string, number> }} Counts
 * @typedef {{ instance: string, host: string | null, state: string, error: string | null, version: string | null,
 *   active: number[], standbys: number[], deployment: { number: number } | null }} Instance
 * @typedef {{ task: number, phase: string, instance: string | null, lag: number | null, error: string | null,
 *   restore: { source: string, done: number, total: number } | null, standbys: { instance: string }[] }} Task
 * @typedef {{ store: string, closed_before: number | null, held_by: number }} Windows
 * @typedef {{ application: string, lag: number | null, instances: Instance[], tasks: Task[], windows: Windows[],
 *   nodes: Record<string, Counts> }} Status
 */

const TOKEN = "weir.token";

export class Refusal extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** Kept for this tab only. @param {string} token */
export function signIn(token) {
  sessionStorage.setItem(TOKEN, token);
}

/** @param {string} path @param {Record<string, string>} query @param {AbortSignal} [signal] */
async function open(path, query, signal) {
  const token = sessionStorage.getItem(TOKEN);
  const given = Object.entries(query).filter(([, value]) => value !== "");
  const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});
  const response = await fetch(`v1/${path}?${new URLSearchParams(given)}`, { headers, signal });
  if (!response.ok) {
    const { error } = await response.json();
    throw new Refusal(error.code, error.message);
  }
  return response;
}

/** Keeps the digits of a number that a double cannot hold. @param {string} text */
function parse(text) {
  const { rawJSON } = /** @type {{ rawJSON?: (text: string) => unknown }} */ (JSON);
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const revive = (_, value, { source } = {}) =>
    rawJSON && source && typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER
      ? rawJSON(source)
      : value;
  return JSON.parse(text, revive);
}

/** @param {string} path @param {Record<string, string>} [query] */
export async function get(path, query = {}) {
  return parse(await (await open(path, query)).text());
}

/**
 * The data of each server-sent event. `EventSource` could not send the token.
 * @param {string} path @param {Record<string, string>} query @param {AbortSignal} signal
 */
export async function* events(path, query, signal) {
  const reader = (await open(path, query, signal)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => parse(line.slice("data:".length)));
  }
}
