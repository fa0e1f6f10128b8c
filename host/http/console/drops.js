// Why records went nowhere: how many each node has dropped, and the records themselves, which stay.

import { addressOf } from "./address.js";
import { get } from "./api.js";
import { html, link, table, update } from "./dom.js";
import { count, ratesOf, words } from "./format.js";
import { chooseNode, describe, HEADINGS, readTap } from "./tapping.js";

/** @import { Health, PageMaker, Status, TapEvent } from "./types.js" */

/** Each reason has its own room, so that a flood of one leaves the rare ones to be seen. */
const KEPT_FOR_EACH_REASON = 100;

/**
 * Tabulates the drops of all nodes, or of `only` that one.
 * @param {Health | undefined} health @param {string} [only]
 */
export async function dropCounts(health, only) {
  /** @type {Status} */
  const { nodes, instances } = await get(["status"]);
  const chosen = Object.entries(nodes).filter(([name]) => !only || name === only);
  const rows = chosen.flatMap(([name, { dropped }]) =>
    Object.entries(dropped).map(([reason, records]) => {
      const rates = ratesOf(health, name);
      return [
        link(addressOf("drops", name), name),
        words(reason),
        count(records),
        count(rates && (rates.dropped[reason] ?? 0)),
      ];
    }),
  );
  const isPartial = instances.some(({ state }) => state === "unreachable");
  return html(
    "div",
    {},
    html("h2", {}, "Dropped since the instances started"),
    isPartial ? html("p", { class: "bad" }, "This leaves out an instance that does not answer.") : "",
    rows.length ? table(["Node", "Reason", "Records", "A second"], rows) : html("p", {}, "None."),
  );
}

/** @type {PageMaker} */
export async function dropsPage(address, leaving) {
  const clear = html("button", { type: "button", id: "clear" }, "Clear");
  const { element, node } = await chooseNode(address, clear);
  const counts = html("div");
  /** @param {Health | undefined} health */
  const refresh = async (health) => update(counts, await dropCounts(health, node));
  if (!node) return { element: html("section", {}, element, counts), refresh };

  const [rows, summary] = [table(HEADINGS, []), html("p", { id: "kept" })];
  /** How many records have been seen, by reason. @type {Map<string, number>} */
  const seen = new Map();
  /** @param {TapEvent[]} events */
  function take(events) {
    for (const event of events.filter((it) => it.event === "drop" || it.event === "halt")) {
      const reason = event.reason ?? "halted";
      const earlier = seen.get(reason) ?? 0;
      seen.set(reason, earlier + 1);
      if (earlier < KEPT_FOR_EACH_REASON) rows.tBodies[0].append(describe(event));
    }
    const parts = [...seen].map(([reason, all]) =>
      all > KEPT_FOR_EACH_REASON
        ? `the first ${KEPT_FOR_EACH_REASON} of ${count(all)} ${words(reason)}`
        : `${all} ${words(reason)}`,
    );
    update(
      summary,
      parts.length ? `Kept, oldest first: ${parts.join(", ")}.` : "None has been dropped since this view opened.",
    );
  }
  clear.onclick = () => {
    seen.clear();
    rows.tBodies[0].replaceChildren();
    take([]);
  };
  const kept = [html("h2", {}, "Dropped records"), readTap(address, take, leaving), summary, rows];
  return { element: html("section", {}, element, counts, ...kept), refresh };
}
