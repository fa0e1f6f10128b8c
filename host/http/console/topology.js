// The pipeline as a graph, with each node's rate.

import { get } from "./api.js";
import { count, html, svg, table } from "./dom.js";
import { layOut } from "./layout.js";

/** @import { Counts, Node, Status, Topology } from "./api.js" */
/** @import { Place } from "./layout.js" */

const BOX = { width: 200, height: 88 };
const GAP = { x: 48, y: 24 };
const MARGIN = 2;
const LINE_CHARACTERS = 28;

/** @returns {import("./dom.js").Page} */
export function topologyPage() {
  const [graph, drops] = [html("div", { class: "graph" }), html("div")];
  /** @type {{ at: number, nodes: Record<string, Counts> } | undefined} */
  let before;
  /** @param {Status} status */
  async function refresh({ nodes }) {
    const [earlier, at] = [before, performance.now()];
    before = { at, nodes };
    /** @type {(name: string, of: (counts?: Counts) => number) => number | undefined} */
    const rate = (name, of) =>
      earlier && (Math.max(0, of(nodes[name]) - of(earlier.nodes[name])) * 1000) / (at - earlier.at);
    /** @param {Node} node */
    const flow = ({ name }) => {
      const [passed, dropped] = [rate(name, (counts) => counts?.records ?? 0), rate(name, allDropped)];
      return `${count(passed)}/s${dropped ? `, ${count(dropped)}/s dropped` : ""}`;
    };
    graph.replaceChildren(draw(await get("topology"), flow));
    const rows = Object.entries(nodes).flatMap(([name, { dropped }]) =>
      Object.entries(dropped).map(([reason, records]) => [
        html("a", { href: `#tap/${name}` }, name),
        reason.replace("_", " "),
        count(records),
      ]),
    );
    drops.replaceChildren(rows.length ? table(["Node", "Reason", "Records"], rows) : "None.");
  }
  const heading = html("h2", {}, "Dropped since the instances started");
  return { element: html("section", {}, graph, heading, drops), refresh };
}

/** @param {Counts} [counts] */
function allDropped(counts) {
  return Object.values(counts?.dropped ?? {}).reduce((sum, records) => sum + records, 0);
}

/** @param {Place} place */
function corner({ column, row }) {
  return { x: MARGIN + column * (BOX.width + GAP.x), y: MARGIN + row * (BOX.height + GAP.y) };
}

/** @param {Topology} topology @param {(node: Node) => string} flow */
function draw(topology, flow) {
  const { places, routes } = layOut(topology);
  const corners = [...places.values(), ...routes.flatMap((route) => route.places)].map(corner);
  const width = Math.max(...corners.map(({ x }) => x)) + BOX.width + MARGIN;
  const height = Math.max(...corners.map(({ y }) => y)) + BOX.height + MARGIN;
  const arrows = routes.map(({ link, places }) =>
    svg("path", { d: arrow(places), class: link.lookup ? "lookup" : "" }),
  );
  const boxes = topology.nodes.map((node) => box(node, places.get(node.name) ?? { column: 0, row: 0 }, flow(node)));
  return svg("svg", { width, height }, ...arrows, ...boxes);
}

/** @param {Place[]} places */
function arrow(places) {
  const points = places.map(corner).map(({ x, y }) => ({ x, y: y + BOX.height / 2 }));
  const curves = points.slice(1).map(({ x, y }, index) => {
    const middle = x - GAP.x / 2;
    return `H${x - GAP.x}C${middle} ${points[index].y} ${middle} ${y} ${x} ${y}`;
  });
  return `M${points[0].x + BOX.width} ${points[0].y}${curves.join("")}m-6 -4l6 4l-6 4`;
}

/** @param {Node} node @param {Place} place @param {string} flow */
function box({ name, kind, operation, to }, place, flow) {
  const { x, y } = corner(place);
  const lines = [
    ["name", name],
    ["quiet", operation],
    ["good", flow],
    ["quiet", to.length ? `→ ${to.join(", ")}` : ""],
  ];
  const texts = lines.map(([style, text], index) => {
    const shown = text.length > LINE_CHARACTERS ? `${text.slice(0, LINE_CHARACTERS - 1)}…` : text;
    return svg("text", { x: x + 12, y: y + 22 + index * 18, class: style }, shown);
  });
  const frame = svg("rect", { x, y, ...BOX, rx: kind === "stream" ? 12 : 2 });
  const title = svg("title", {}, `${kind} ${name}: ${operation}`);
  return svg("a", { href: `#tap/${name}`, class: kind }, title, frame, ...texts);
}
