// Browses a store, a page at a time.

import { get } from "./api.js";
import { attempt, cell, choice, html, row, table, time } from "./dom.js";

const PAGE_ROWS = "50";

/** @param {string} chosen @returns {Promise<import("./dom.js").Page>} */
export async function storesPage(chosen) {
  /** @type {{ items: { name: string, kind: string }[] }} */
  const { items: stores } = await get("stores");
  if (!stores.length) return { element: html("p", {}, "This pipeline has no store that can be queried.") };
  const names = stores.map(({ name }) => name);
  const { select, label } = choice("Store", names, chosen);
  const from = html("input", { name: "from" });
  const form = html("form", {}, label, html("label", {}, "From key ", from), html("button", {}, "Show"));
  const [problem, results, more] = [html("p", { class: "bad" }), html("div"), html("button", { hidden: "" }, "More")];

  function browse() {
    const [store, start] = [select.value, from.value];
    const hasWindows = stores.some(({ name, kind }) => name === store && kind === "windowed");
    const rows = table(["Key", ...(hasWindows ? ["Window"] : []), "Value", "Timestamp", "Partition"], []);
    results.replaceChildren(rows);
    /** @param {string} cursor */
    async function load(cursor) {
      more.hidden = true;
      const page = await get(`stores/${store}/keys`, { from: start, limit: PAGE_ROWS, cursor });
      if (!rows.isConnected) return;
      for (const item of page.items) {
        const window = hasWindows ? [`${time(item.start)} to ${time(item.end)}`] : [];
        const rest = [cell(item, "value"), time(item.timestamp), String(item.partition ?? "–")];
        rows.tBodies[0].append(row([cell(item, "key"), ...window, ...rest]));
      }
      more.hidden = !page.cursor;
      more.onclick = () => attempt(() => load(page.cursor), problem);
    }
    requestAnimationFrame(() => attempt(() => load(""), problem));
  }
  select.onchange = browse;
  form.onsubmit = (event) => {
    event.preventDefault();
    browse();
  };
  browse();
  return { element: html("section", {}, form, problem, results, html("p", {}, more)) };
}
