// One chart of the history, with a mark at each event.

import { html } from "./dom.js";
import { clock, count } from "./format.js";
import uPlot from "./vendor/uplot/uPlot.esm.js";

/** @import { Happening, Point } from "./types.js" */
/** @typedef {Record<string, (point: Point) => number | null>} Lines */
/** @typedef {{ kind: string, title: string, left: string, width: string }} Mark */

const HEIGHT = 150;
/** Points that lie further apart are not joined: nothing was recorded between them. */
const GAP_MS = 15_000;
const COLOURS = ["#1f8fad", "#9467d0", "#d9822b", "#3a9d5d", "#d1495b", "#8a8f24", "#c25fa6", "#6f7f90"];
const INK = "#7d8b99";
const RULE = { stroke: "#7d8b9933", width: 1 };
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export class Chart {
  /** @type {uPlot | undefined} */
  #plot;
  #labels = "";
  /** @type {[number, number]} */
  #span = [0, 1];
  #canvas = html("div");
  #marks = html("div", { class: "marks" });

  /** @param {string} title @param {AbortSignal} leaving */
  constructor(title, leaving) {
    this.element = html("figure", { "aria-label": title }, html("figcaption", {}, title), this.#canvas);
    const resizes = new ResizeObserver(() => this.#plot?.setSize(this.#size()));
    resizes.observe(this.#canvas);
    leaving.addEventListener("abort", () => {
      resizes.disconnect();
      this.#plot?.destroy();
    });
  }

  /** @param {Lines} lines @param {Point[]} points @param {Happening[]} events @param {[number, number]} span */
  show(lines, points, events, [from, to]) {
    const labels = Object.keys(lines);
    this.#span = [from, to];
    if (!this.#plot || this.#labels !== String(labels)) {
      this.#plot?.destroy();
      [this.#plot, this.#labels] = [this.#make(labels), String(labels)];
    }
    const broken = points.flatMap((point, index) =>
      point.at - points[index - 1]?.at > GAP_MS
        ? [{ at: point.at - 1 }, { at: point.at, point }]
        : [{ at: point.at, point }],
    );
    const values = Object.values(lines).map((line) => broken.map(({ point }) => (point ? line(point) : null)));
    this.#plot.setData([broken.map(({ at }) => at), ...values]);
    this.#showMarks(events.flatMap((_, index) => mark(events, index, from, to)));
  }

  /** Reuses the elements, since replacing one would close its tooltip. @param {Mark[]} marks */
  #showMarks(marks) {
    const elements = [...this.#marks.querySelectorAll("span")];
    elements.slice(marks.length).forEach((it) => it.remove());
    marks.forEach(({ kind, title, left, width }, index) => {
      const element = elements[index] ?? this.#marks.appendChild(html("span"));
      Object.assign(element, { className: `event ${kind}`, title });
      Object.assign(element.style, { left, width });
    });
  }

  #size() {
    return { width: this.#canvas.clientWidth || 300, height: HEIGHT };
  }

  /** @param {string[]} labels */
  #make(labels) {
    /** Without a cursor, the legend has the latest point. @type {(write: (value: number) => string) => uPlot.Series.Value} */
    const legend = (write) => (plot, value, series, index) => {
      const shown = index === null ? plot.data[series].at(-1) : value;
      return typeof shown === "number" ? write(shown) : "–";
    };
    /** @type {uPlot.Options} */
    const options = {
      ...this.#size(),
      ms: 1,
      tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
      padding: [10, 24, 0, 0],
      cursor: { sync: { key: "history" }, y: false, drag: { x: false, y: false } },
      scales: { x: { range: () => this.#span }, y: { range: (_plot, _least, most) => [0, Math.max(1, most * 1.1)] } },
      axes: [
        {
          stroke: INK,
          grid: RULE,
          ticks: RULE,
          size: 28,
          space: 70,
          values: (_, ticks) => ticks.map((ms) => tick(ms, ticks)),
        },
        { stroke: INK, grid: RULE, ticks: RULE, size: 48, values: (_, ticks) => ticks.map(compact.format) },
      ],
      series: [
        { label: "at", value: legend(clock) },
        ...labels.map((label, index) => ({
          label,
          stroke: COLOURS[index],
          width: 1.5,
          points: { show: false, size: 4, fill: COLOURS[index], filter: lonePoints },
          value: legend(count),
        })),
      ],
    };
    const plot = new uPlot(options, [[], ...labels.map(() => [])], this.#canvas);
    plot.over.append(this.#marks);
    return plot;
  }
}

/** Lists the points that no line shows, since they have no neighbour. @param {uPlot} plot @param {number} series */
function lonePoints({ data }, series) {
  const has = (/** @type {number} */ index) => typeof data[series][index] === "number";
  return [...data[series].keys()].filter((index) => has(index) && !has(index - 1) && !has(index + 1));
}

/** @param {number} ms @param {number[]} ticks */
function tick(ms, ticks) {
  return clock(ms).slice(0, ticks.every((it) => it % 60_000 === 0) ? 5 : 8);
}

/**
 * An outage is a band up to its end, and any other event a line.
 * @param {Happening[]} events @param {number} index @param {number} from @param {number} to
 */
function mark(events, index, from, to) {
  const { at, kind, message } = events[index];
  const recovery = events.slice(index).find((it) => it.kind === "recovery" && it.message.startsWith("Kafka"));
  const end = kind === "outage" ? (recovery?.at ?? to) : at;
  if (end < from) return [];
  const start = Math.max(at, from);
  const [left, width] = [start - from, end - start].map((ms) => `${(100 * ms) / (to - from)}%`);
  return [{ kind, title: `${clock(at)} ${message}`, left, width }];
}
