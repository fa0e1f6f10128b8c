// The pipeline as a graph, with each node's rate, and a mark on each node that a finding names.

import { addressOf } from "./address.js";
import { html, link, svg } from "./dom.js";
import { flow, ratesOf } from "./format.js";
import { Graph, layout } from "./vendor/dagre/dagre.esm.js";

/** @import { Health, Node, Topology } from "./types.js" */
/** @import { Point } from "./vendor/dagre/dagre.esm.js" */

const BOX = { width: 188, height: 78 };
const ARROW = 8;
const LINE_CHARACTERS = 24;
const NAME_CHARACTERS = 19;
/** Below this, text is too small to read, and the graph scrolls instead. */
const LEAST_SCALE = 0.7;
/** @type {Record<string, string>} */
const MARKS = { halted: "halted", waiting: "waiting", lag: "behind" };

/**
 * Lays the graph out from left to right, or downwards if that fits `room` pixels better. Where less than half of it
 * would show, it becomes a list.
 * @param {Topology} topology @param {number} room
 * @returns {(health: Health | undefined, chosen: string) => Element} draws it, with one node's links picked out
 */
export function layOut(topology, room) {
  const across = arrange(topology, "LR");
  const down = across.graph().width * 0.8 > room ? arrange(topology, "TB") : across;
  const graph = down.graph().width < across.graph().width ? down : across;
  const { width, height } = graph.graph();
  if (width * LEAST_SCALE > 2 * room) return (health) => list(topology, health);
  const scale = Math.max(LEAST_SCALE, Math.min(1, room / width));
  const size = { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: height * scale };
  return (health, chosen) => {
    const arrows = topology.links.map(({ from, to, port, lookup }, index) => {
      // The library gives a point in each rank, and one between each two.
      const between = graph
        .edge(idOf(from), idOf(to), String(index))
        .points.slice(1, -1)
        .filter((_, at) => at % 2);
      const d = curve([graph.node(idOf(from)), ...between, graph.node(idOf(to))], graph !== across);
      const style = ["link", lookup ? "lookup" : "", [from, to].includes(chosen) ? "chosen" : ""].join(" ");
      const title = svg("title", {}, `${from}${port ? `.${port}` : ""} to ${to}`);
      return svg("path", { d, class: style, "marker-end": "url(#arrow)" }, title);
    });
    const boxes = topology.nodes.map((node) => box(node, graph.node(idOf(node.name)), health));
    const tip = {
      id: "arrow",
      markerUnits: "userSpaceOnUse",
      markerWidth: 8,
      markerHeight: 8,
      refX: 7,
      refY: 4,
      orient: "auto",
    };
    return svg("svg", size, svg("marker", tip, svg("path", { d: "M1 1L7 4L1 7" })), ...arrows, ...boxes);
  };
}

/** @param {Topology} topology @param {Health | undefined} health */
function list({ nodes }, health) {
  const items = nodes.map(({ name }) => {
    const finding = health?.findings.find(({ node }) => node === name);
    const mark = finding ? html("strong", { class: "mark" }, MARKS[finding.code] ?? finding.code) : "";
    const rate = html("span", { class: "rate" }, flow(ratesOf(health, name)));
    return html("li", { class: finding?.severity ?? "" }, link(addressOf("node", name), name), mark, rate);
  });
  return html("ul", { "aria-label": "Nodes" }, ...items);
}

/** @param {Topology} topology @param {"LR" | "TB"} rankdir */
function arrange({ nodes, links }, rankdir) {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir, nodesep: 16, edgesep: 8, ranksep: 56, marginx: 4, marginy: 12 });
  nodes.forEach(({ name }) => graph.setNode(idOf(name), { ...BOX }));
  links.forEach(({ from, to }, index) => graph.setEdge(idOf(from), idOf(to), {}, String(index)));
  layout(graph);
  return graph;
}

/** The library keeps nodes in objects, where a name such as `constructor` is taken. @param {string} name */
function idOf(name) {
  return `node ${name}`;
}

/**
 * Draws a link that runs straight past each rank of boxes and bends only between two, so that it crosses no box.
 * @param {Point[]} stops the centres of its two boxes, and its place in each rank between @param {boolean} isDown
 */
function curve(stops, isDown) {
  const half = (isDown ? BOX.height : BOX.width) / 2;
  const along = (/** @type {Point} */ { x, y }) => (isDown ? y : x);
  const at = (/** @type {number} */ far, /** @type {Point} */ { x, y }) => (isDown ? `${x} ${far}` : `${far} ${y}`);
  const bends = stops.slice(1).map((to, index) => {
    const from = stops[index];
    const [start, end] = [along(from) + half, along(to) - half];
    const middle = (start + end - ARROW) / 2;
    return `${index ? "L" : "M"}${at(start, from)}C${at(middle, from)} ${at(middle, to)} ${at(end - ARROW, to)}L${at(end, to)}`;
  });
  return bends.join("");
}

/** @param {string} text @param {number} most */
function shortened(text, most) {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

/** @param {Node} node @param {Point} centre @param {Health | undefined} health */
function box({ name, kind, operation, to }, centre, health) {
  const [x, y] = [centre.x - BOX.width / 2, centre.y - BOX.height / 2];
  const finding = health?.findings.find(({ node }) => node === name);
  const lines = [
    ["name", shortened(name, NAME_CHARACTERS)],
    ["quiet", shortened(operation, LINE_CHARACTERS)],
    ["rate", flow(ratesOf(health, name))],
    ["quiet", shortened(to.length ? `→ ${to.join(", ")}` : "", LINE_CHARACTERS)],
  ];
  const texts = lines.map(([style, text], index) =>
    svg("text", { x: x + 10, y: y + 19 + index * 17, class: style }, text),
  );
  const frame = svg("rect", { x, y, ...BOX, rx: kind === "stream" ? 12 : 2 });
  const mark = finding
    ? svg(
        "g",
        { class: "mark" },
        svg("rect", { x: x + BOX.width - 72, y: y - 10, width: 64, height: 18, rx: 9 }),
        svg("text", { x: x + BOX.width - 40, y: y + 3 }, MARKS[finding.code] ?? finding.code),
      )
    : "";
  const title = svg("title", {}, `${kind} ${name}: ${finding?.message ?? operation}`);
  const attributes = { href: addressOf("node", name), "data-node": name, class: `${kind} ${finding?.severity ?? ""}` };
  return svg("a", attributes, title, frame, ...texts, mark);
}
