// The last hour, as the instances have kept it: charts, and what happened.

import { addressOf } from "./address.js";
import { get } from "./api.js";
import { Chart } from "./chart.js";
import { html, row, table, update } from "./dom.js";
import { clock, prose, words } from "./format.js";

/** @import { Lines } from "./chart.js" */
/** @import { Happening, History, Point } from "./types.js" */

const SPANS = [5, 15, 60];
const HEADINGS = ["Time", "Kind", "What happened"];

/** @param {string | null} asked the minutes to show @param {AbortSignal} leaving */
export function historySection(asked, leaving) {
  const minutes = SPANS.find((it) => String(it) === asked) ?? 60;
  const spans = SPANS.map((it) => {
    const href = addressOf("overview", "", { minutes: String(it) });
    return html("a", { href, id: `minutes-${it}`, "aria-current": String(it === minutes) }, `${it} min`);
  });
  const titles = ["Lag, in records", "Records a second", "Drops a second", "Commit time, in ms"];
  const charts = titles.map((title) => new Chart(title, leaving));
  const [since, happenings] = [html("span", { class: "quiet" }), html("div", { id: "events" })];
  /** @type {Point[]} */
  let points = [];
  /** @type {number | null} */
  let start = null;
  /** @type {number | undefined} */
  let lastOutage;

  async function refresh() {
    /** @type {History} */
    const history = await get(["history"], { since: String(points.at(-1)?.at ?? 0) });
    // The instance has since inherited an earlier history, or taken back the lags from the start of an outage.
    const outage = history.events.findLast(({ kind }) => kind === "outage")?.at;
    const isRevised = (start !== null && history.from !== null && history.from < start) || outage !== lastOutage;
    lastOutage = outage;
    if (isRevised && points.length) {
      points = [];
      return refresh();
    }
    start = history.from;
    const earliest = history.now - minutes * 60_000;
    points = [...points, ...history.points].filter(({ at }) => at >= earliest);
    const events = history.events.filter(({ at }) => at >= earliest);
    const first = Math.min(points[0]?.at ?? Infinity, events[0]?.at ?? Infinity, history.now - 30_000);
    if (leaving.aborted) return;
    linesOf(points).forEach((lines, index) => charts[index].show(lines, points, history.events, [first, history.now]));
    update(since, start !== null && start > earliest + 10_000 ? `recorded since ${clock(start)}` : "");
    update(happenings, events.length ? table(HEADINGS, describe(events)) : "Nothing has happened in this time.");
  }

  const element = html(
    "div",
    {},
    html("div", { class: "heading" }, html("h2", {}, "History"), html("span", { class: "spans" }, ...spans), since),
    html("div", { class: "charts" }, ...charts.map((chart) => chart.element)),
    html("h2", {}, "Events"),
    happenings,
  );
  return { element, refresh };
}

/** @param {Point[]} points @returns {Lines[]} */
function linesOf(points) {
  const reasons = [...new Set(points.flatMap(({ dropped }) => Object.keys(dropped ?? {})))].sort();
  /** @type {(reason: string) => Lines[string]} */
  const drops = (reason) => (point) => point.dropped && (point.dropped[reason] ?? 0);
  return [
    { lag: (point) => point.lag },
    { read: (point) => point.read, written: (point) => point.written },
    Object.fromEntries((reasons.length ? reasons : ["any"]).map((reason) => [words(reason), drops(reason)])),
    { mean: (point) => point.commit_ms },
  ];
}

/** Lists the newest first. An id lets a row stay while newer ones come above it. @param {Happening[]} events */
function describe(events) {
  const rows = events.map(({ at, kind, message }, index) => {
    const id = `event-${at}-${index - events.findIndex((it) => it.at === at)}`;
    return row(HEADINGS, [clock(at), html("span", { class: `kind ${kind}` }, kind), prose(message)], { id });
  });
  return rows.reverse();
}
