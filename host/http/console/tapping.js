// What the pages of taps and of drops share: choosing a node, reading its tap, and showing a record.

import { addressOf, go } from "./address.js";
import { explain, get, getRows, isTransient, pause } from "./api.js";
import { choice, form, html, labelled, row, update } from "./dom.js";
import { cell, prose, time } from "./format.js";

/** @import { Address, TapEvent, Topology } from "./types.js" */

export const HEADINGS = ["Event", "Key", "Value", "Timestamp", "Source"];
const INTERVAL_MS = 300;
/** An instance closes a tap that is not read for this long, as happens when a browser slows a hidden tab. */
const CLOSED_AFTER_MS = 3000;
const NOTICE_MS = 10_000;
/** An instance keeps this many drops between two readings, apart from the records that pass. */
const DROPS_AT_ONCE = 25;

/**
 * Returns the form, and the node that the address names if it exists.
 * @param {Address} address @param {HTMLElement[]} buttons
 */
export async function chooseNode({ page, name, query }, ...buttons) {
  /** @type {Topology} */
  const { nodes } = await get(["topology"]);
  const names = nodes.map((node) => node.name);
  const select = choice("node", names, name);
  const key = html("input", { id: "key", value: query.get("key") ?? "", placeholder: "any", autocapitalize: "off" });
  const submit = () => go(addressOf(page, select.value, key.value ? { key: key.value } : {}));
  select.onchange = submit;
  const node = names.find((it) => it === name);
  const follow = html("button", { id: "follow" }, "Follow");
  const chooser = form(submit, labelled("Node", select), labelled("Key", key), follow, ...(node ? buttons : []));
  const unknown =
    name && !node ? html("p", { class: "bad", role: "alert" }, prose(`There is no node \`${name}\`.`)) : "";
  return { element: html("div", {}, chooser, unknown), node };
}

/**
 * Hands the tap's records to `take`, and returns the element that tells how the tap fares. It asks again and again,
 * since a stream would keep one of the six connections that a browser has for all its tabs.
 * @param {Address} address @param {(events: TapEvent[]) => void} take @param {AbortSignal} leaving
 */
export function readTap({ page, name, query }, take, leaving) {
  const status = html("p", { id: "tap-status", class: "quiet" }, "Opening the tap…");
  const key = query.get("key");
  const reader = crypto.getRandomValues(new Uint32Array(4)).join("-");
  /** When each notice was last given. @type {Map<string, number>} */
  const notices = new Map();

  async function read() {
    for (let readAt = Infinity; !leaving.aborted; await pause(INTERVAL_MS)) {
      try {
        /** @type {{ items: TapEvent[] }} */
        const { items } = await getRows(["nodes", name, "tap", "batch"], { reader, ...(key === null ? {} : { key }) });
        if (Date.now() - readAt > CLOSED_AFTER_MS)
          notices.set("the tap was interrupted, and missed records", Date.now());
        readAt = Date.now();
        const hasAll = page === "drops" && items.filter(({ event }) => event === "drop").length < DROPS_AT_ONCE;
        for (const { summary } of items.filter(({ event }) => event === "notice")) {
          if (!(hasAll && summary.startsWith("this is a sample"))) notices.set(summary, readAt);
        }
        notices.forEach((at, notice) => at + NOTICE_MS < readAt && notices.delete(notice));
        take(items.filter(({ event }) => event !== "notice"));
        update(status, prose([`Following \`${name}\``, ...notices.keys()].join("; ") + "."));
      } catch (error) {
        update(status, html("span", { class: "bad" }, prose(explain(error))));
        if (!isTransient(error)) return;
      }
    }
  }
  read();
  return status;
}

/** @param {TapEvent} event */
export function describe(event) {
  const style = { drop: "bad", halt: "bad", out: "good" }[event.event] ?? "quiet";
  const { source, hidden, cut } = event;
  const value = hidden ? "hidden" : html("span", {}, cell(event, "value"), cut ? " (cut short)" : "");
  const origin = source ? `${source.topic}:${source.partition}:${source.offset}` : "";
  return row(HEADINGS, [
    html("span", { class: style }, event.summary),
    cell(event, "key"),
    value,
    time(event.timestamp),
    origin,
  ]);
}
