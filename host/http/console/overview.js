// The first page: the graph, and the last hour.

import { get } from "./api.js";
import { find, html, update } from "./dom.js";
import { layOut } from "./graph.js";
import { latestHealth, verdicts } from "./health.js";
import { historySection } from "./history.js";

/** @import { Health, PageMaker, Topology } from "./types.js" */

/** @type {PageMaker} */
export async function overviewPage({ query }, leaving) {
  const graph = html("div", { class: "graph" });
  const history = historySection(query.get("minutes"), leaving);
  /** @type {{ topology: Topology, room: number, draw: ReturnType<typeof layOut> } | undefined} */
  let shown;

  /** @param {Health | undefined} health */
  async function refreshGraph(health) {
    const room = find("main").clientWidth;
    // An instance that has not joined its group has a history, and no graph yet.
    if (!shown && !health?.deployment) return;
    const isCurrent = shown && shown.topology.deployment >= (health?.deployment ?? 0);
    /** @type {Topology} */
    const topology = shown && isCurrent ? shown.topology : await get(["topology"]);
    if (shown?.topology === topology && shown.room === room) return;
    shown = { topology, room, draw: layOut(topology, room) };
    redraw();
  }
  const redraw = () => shown && update(graph, shown.draw(latestHealth(), chosen));
  let chosen = "";
  for (const type of ["pointerover", "focusin"]) {
    graph.addEventListener(type, ({ target }) => {
      chosen = /** @type {Element} */ (target).closest("[data-node]")?.getAttribute("data-node") ?? "";
      redraw();
    });
  }
  verdicts.addEventListener("change", redraw, { signal: leaving });

  return {
    element: html("section", {}, graph, history.element),
    refresh: (health) => Promise.all([refreshGraph(health), history.refresh()]),
  };
}
