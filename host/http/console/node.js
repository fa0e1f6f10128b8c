// One node: what it does, how it fares, and when it last changed.

import { addressOf } from "./address.js";
import { explain, get, Refusal } from "./api.js";
import { describeChange } from "./changes.js";
import { html, link, update } from "./dom.js";
import { dropCounts } from "./drops.js";
import { flow, prose, ratesOf } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Health, Listing, PageMaker, Shipped, Store, Topology } from "./types.js" */

/** @type {PageMaker} */
export async function nodePage({ name }) {
  const [facts, definition, drops] = [html("dl"), html("div"), html("div")];
  /** @type {{ topology: Topology, stores: Store[] } | undefined} */
  let known;

  /** @param {Health | undefined} health */
  async function refresh(health) {
    if (!known || known.topology.deployment < (health?.deployment ?? 0)) {
      const [topology, { items: stores }] = await Promise.all([get(["topology"]), get(["stores"])]);
      known = { topology, stores };
      define(name, topology.deployment).then(
        (parts) => update(definition, ...parts),
        (error) => update(definition, html("p", { class: "bad" }, prose(explain(error)))),
      );
    }
    const entries = describe(name, known.topology, known.stores, health);
    update(facts, ...entries.flatMap(([term, fact]) => (fact ? [html("dt", {}, term), html("dd", {}, fact)] : [])));
    update(drops, await dropCounts(health, name));
  }
  await refresh(undefined);
  return {
    element: html(
      "section",
      {},
      html("h2", {}, `Node ${name}`),
      facts,
      html("h2", {}, "Definition"),
      definition,
      drops,
    ),
    refresh,
  };
}

/**
 * @param {string} name @param {Topology} topology @param {Store[]} stores @param {Health | undefined} health
 * @returns {[string, Child | null][]}
 */
function describe(name, { nodes, links }, stores, health) {
  const node = nodes.find((it) => it.name === name);
  if (!node) throw new Refusal("no_such_node", `there is no node \`${name}\``);
  /** @param {Child[]} items */
  const listed = (items) => (items.length ? html("span", {}, ...items.flatMap((it) => [", ", it]).slice(1)) : null);
  /** @param {string} page @param {string[]} names */
  const linked = (page, names) => listed([...new Set(names)].map((it) => link(addressOf(page, it), it)));
  const own = stores.map((it) => it.name).filter((it) => it.split(".")[0] === name);
  return [
    ["Does", node.operation],
    [
      "Gives",
      `a ${node.kind === "global" ? "global table" : node.kind}, with ${node.key_format} keys and ${node.value_format} values`,
    ],
    ["Window", node.window],
    ["Emits", node.emit],
    [
      "Reads",
      linked(
        "node",
        links.filter((it) => it.to === name).map((it) => it.from),
      ),
    ],
    [
      "Read by",
      linked(
        "node",
        links.filter((it) => it.from === name).map((it) => it.to),
      ),
    ],
    ["Ports", listed(node.ports)],
    ["Writes", listed(node.to)],
    ["Stores", linked("stores", own)],
    ["Rate", flow(ratesOf(health, name))],
    ["Records", listed([link(addressOf("tap", name), "tap it"), link(addressOf("drops", name), "keep its drops")])],
  ];
}

/**
 * Shows the node as the file has it, and the latest change to that or to a plugin that it names.
 * @param {string} name @param {number} current
 */
async function define(name, current) {
  /** @type {Listing} */
  const { deployments } = await get(["deployments"]);
  let text = "";
  for (const { number } of deployments.filter((it) => it.number <= current)) {
    /** @type {Shipped} */
    const { definitions, changes } = await get(["deployments", number]);
    text ||= definitions[`nodes.${name}`] ?? "";
    const own = changes.filter(({ path }) => {
      const [kind, part] = path.split(".");
      return kind === "nodes" ? part === name : ["plugins", "components"].includes(kind) && text.includes(` ${part}.`);
    });
    const title = html("h2", {}, "Last changed by ", link(addressOf("deployments", number), `deployment ${number}`));
    if (own.length) return [html("pre", {}, text), title, ...own.map(describeChange)];
  }
  return [html("pre", {}, text), html("p", { class: "quiet" }, "No deployment that is still kept has changed it.")];
}
