// A store's rows as a table: either live, or a page at a time.

import { addressOf } from "./address.js";
import { explain, getRows } from "./api.js";
import { html, link, row, table, update } from "./dom.js";
import { cell, count, prose, time } from "./format.js";
import { subscribe } from "./subscription.js";

/** @import { Row, Store } from "./types.js" */

const PAGE_ROWS = "50";
const MOST_LIVE_ROWS = 500;
const REDRAW_MS = 100;

/** @param {Store} store */
function headingsOf({ kind }) {
  return ["Key", ...(kind === "windowed" ? ["Window"] : []), "Value", "Timestamp", "Partition"];
}

/** @param {Store} store @param {Row} item @param {Record<string, string>} [attributes] */
function describe(store, item, attributes) {
  const isText = ["string", "bytes"].includes(store.key_format);
  const key = item.key !== undefined && isText ? JSON.parse(item.key) : item.key;
  const name =
    key === undefined ? cell(item, "key") : link(addressOf("stores", store.name, { key }), cell(item, "key"));
  const window = store.kind === "windowed" ? [windowOf(item)] : [];
  const cells = [name, ...window, cell(item, "value"), time(item.timestamp), String(item.partition ?? "–")];
  return row(headingsOf(store), cells, attributes);
}

/** @param {Row} item */
function windowOf({ start, end }) {
  return html("span", {}, html("time", {}, time(start)), " to ", html("time", {}, time(end)));
}

/** @param {number} rows */
function counted(rows) {
  return `${count(rows)} ${rows === 1 ? "row" : "rows"}`;
}

/** Orders by key, and one key's windows with the newest first. @param {Row} a @param {Row} b */
function byKey(a, b) {
  const [first, second] = [a.key ?? "", b.key ?? ""];
  return (
    Number(first) - Number(second) || Number(first > second) - Number(first < second) || (b.start ?? 0) - (a.start ?? 0)
  );
}

/**
 * Shows the rows of one key or one prefix, and keeps them up to date.
 * @param {Store} store @param {{ key: string } | { prefix: string }} wanted @param {AbortSignal} leaving
 */
export function liveRows(store, wanted, leaving) {
  const [status, rows] = [html("p", { id: "rows-status", role: "status" }, "Looking…"), html("div")];
  /** The rows by key and window, and then by partition. @type {Map<string, Map<unknown, Row & { id: string }>>} */
  const known = new Map();
  /** Why the rows may be out of date. It is empty until the first word. @type {string | undefined} */
  let trouble = "";
  let [made, timer] = [0, 0];

  function draw() {
    timer = 0;
    const all = [...known.values()].flatMap((places) => [...places.values()]).sort(byKey);
    const shown = all.slice(0, MOST_LIVE_ROWS).map((item) => describe(store, item, { id: item.id }));
    update(rows, all.length ? table(headingsOf(store), shown) : "");
    rows.classList.toggle("old", Boolean(trouble));
    const none = "key" in wanted ? `No such key in \`${store.name}\`.` : `No key in \`${store.name}\` starts so.`;
    const some =
      all.length > shown.length
        ? `The first ${shown.length} of ${counted(all.length)}.`
        : `${counted(all.length)}, and no more.`;
    const live = html("span", { class: "good live" }, "Live");
    if (trouble === undefined) update(status, prose(all.length ? some : none), " ", live);
    else if (trouble) update(status, html("span", { class: "bad" }, prose(trouble)));
  }
  const redraw = () => (timer ||= setTimeout(draw, REDRAW_MS));

  /** @param {Row} item */
  function take(item) {
    const name = JSON.stringify([item.key, item.key_base64, item.start, item.end]);
    const places = known.get(name) ?? new Map();
    // Only a deletion in a store that may hold a key several times names its partition.
    if (item.deleted && item.partition === undefined) places.clear();
    else if (item.deleted) places.delete(item.partition);
    else places.set(item.partition, { ...item, id: places.get(item.partition)?.id ?? `row-${made++}` });
    if (places.size) known.set(name, places);
    else known.delete(name);
    redraw();
  }
  /** @param {string} [why] */
  function state(why) {
    trouble = why;
    redraw();
  }
  const path = ["stores", store.name, ...("key" in wanted ? ["keys", "-"] : []), "watch"];
  subscribe(path, wanted, { row: take, reset: () => known.clear(), state }, leaving);
  // A text that was selected is brought up to date once it no longer is.
  document.addEventListener("selectionchange", redraw, { signal: leaving });
  return html("div", {}, status, rows);
}

/**
 * Shows the rows under a prefix. If they fit one page, they are live.
 * @param {Store} store @param {string} prefix @param {AbortSignal} leaving
 */
export function pagedRows(store, prefix, leaving) {
  const rows = table(headingsOf(store), []);
  const [status, more] = [html("span", { id: "rows-status", role: "status" }), html("button", { id: "more" }, "More")];
  const element = html("div", {}, rows, html("p", {}, more, " ", status));
  let [cursor, isLoading] = ["", false];

  async function load() {
    if (isLoading) return;
    isLoading = true;
    update(status, "Loading…");
    try {
      /** @type {{ items: Row[], cursor: string | null }} */
      const page = await getRows(["stores", store.name, "keys"], { prefix, limit: PAGE_ROWS, cursor });
      if (leaving.aborted) return;
      if (!cursor && !page.cursor) return element.replaceChildren(liveRows(store, { prefix }, leaving));
      rows.tBodies[0].append(...page.items.map((item) => describe(store, item)));
      const shown = counted(rows.tBodies[0].rows.length);
      [cursor, more.hidden, more.textContent] = [page.cursor ?? "", !page.cursor, "More"];
      update(
        status,
        `${shown}${page.cursor ? " so far" : ", and no more"}. For live values, open a key or give a longer prefix.`,
      );
    } catch (error) {
      more.textContent = "Try again";
      update(status, html("span", { class: "bad" }, "The list is not complete. ", prose(explain(error))));
    } finally {
      isLoading = false;
    }
  }
  more.onclick = load;
  load();
  return element;
}
