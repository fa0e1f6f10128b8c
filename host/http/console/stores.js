// Finds a key, or the keys with a prefix, in a store.

import { addressOf, go } from "./address.js";
import { get } from "./api.js";
import { choice, form, html, labelled } from "./dom.js";
import { prose } from "./format.js";
import { liveRows, pagedRows } from "./rows.js";

/** @import { PageMaker, Store } from "./types.js" */

/** @type {PageMaker} */
export async function storesPage({ name, query }, leaving) {
  /** @type {{ items: Store[] }} */
  const { items: stores } = await get(["stores"]);
  if (!stores.length) return { element: html("p", {}, "This pipeline has no store that can be queried.") };
  const store = name ? stores.find((it) => it.name === name) : stores[0];
  const [key, prefix] = [query.get("key"), query.get("prefix")];
  const names = stores.map((it) => it.name);
  const select = choice("store", names, store?.name ?? "");
  const match = choice("match", ["exact key", "prefix"], prefix === null ? "exact key" : "prefix");
  const text = html("input", { id: "key", value: key ?? prefix ?? "", placeholder: "all", autocapitalize: "off" });
  const submit = () => {
    const wanted = text.value === "" ? {} : { [match.value === "prefix" ? "prefix" : "key"]: text.value };
    go(addressOf("stores", select.value, wanted));
  };
  select.onchange = submit;
  const fields = [labelled("Store", select), labelled("Match", match), labelled("Key", text)];
  const search = form(submit, ...fields, html("button", { id: "show" }, "Show"));
  if (leaving.aborted || !store) {
    const unknown = html("p", { class: "bad", role: "alert" }, prose(`There is no queryable store \`${name}\`.`));
    return { element: html("section", {}, search, unknown) };
  }
  const rows = key === null ? pagedRows(store, prefix ?? "", leaving) : liveRows(store, { key }, leaving);
  return { element: html("section", {}, search, rows) };
}
