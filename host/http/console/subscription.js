// Follows a subscription, and resumes it when it breaks. `EventSource` could not send the token.

import { explain, isTransient, open, pause, Refusal } from "./api.js";
import { parseRows } from "./verbatim.js";

/** @typedef {{ name: string, id?: string, data: string }} ServerEvent */
/**
 * @typedef {object} Listener
 * @property {(row: import("./types.js").Row) => void} row takes a row that is new, changed or deleted
 * @property {() => void} reset forgets all rows
 * @property {(trouble?: string) => void} state hears that the rows are current, or why they are not
 */

/** A browser has six connections to a host for all its tabs, so only this many tabs may keep one. */
const MOST_STREAMS = 3;
const RETRY_MS = 1000;

/** @param {string[]} path @param {Record<string, string>} query @param {Listener} listener @param {AbortSignal} leaving */
export async function subscribe(path, query, listener, leaving) {
  const seat = takeSeat(leaving);
  let after = "";
  while (!leaving.aborted) {
    const connection = new AbortController();
    // A tab that has lost its seat connects only for long enough to catch up.
    const ends = [leaving, connection.signal, ...(seat.aborted ? [] : [seat])];
    const signal = AbortSignal.any(ends);
    try {
      for await (const { name, id, data } of events(await open(path, { ...query, after }, signal))) {
        after = id ?? after;
        const { error } = name === "waiting" || name === "failed" ? JSON.parse(data) : { error: undefined };
        if (name === "failed") throw new Refusal(error.code, error.message);
        if (name === "") listener.row(parseRows(data));
        else if (name === "reset") listener.reset();
        else listener.state(error && explain(new Refusal(error.code, error.message)));
        if (seat.aborted && (name === "current" || name === "waiting")) connection.abort();
      }
    } catch (error) {
      if (!signal.aborted) listener.state(explain(error));
      if (!isTransient(error)) return;
    } finally {
      connection.abort();
    }
    await pause(RETRY_MS);
  }
}

/** Returns a signal for when enough other tabs have subscribed since this one. @param {AbortSignal} leaving */
function takeSeat(leaving) {
  const [seat, tabs] = [new AbortController(), new BroadcastChannel("weir.subscriptions")];
  let later = 0;
  tabs.onmessage = () => ++later >= MOST_STREAMS && seat.abort();
  tabs.postMessage("subscribed");
  leaving.addEventListener("abort", () => tabs.close());
  return seat.signal;
}

/** @param {Response} response @returns {AsyncGenerator<ServerEvent>} */
async function* events({ body }) {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const lines of blocks.map((block) => block.split("\n"))) {
      /** @param {string} name */
      const field = (name) => lines.find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
      const data = field("data");
      if (data) yield { name: field("event") ?? "", id: field("id"), data };
    }
  }
}
