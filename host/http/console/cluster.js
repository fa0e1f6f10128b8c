// Instances, and the partitions that they run.

import { get } from "./api.js";
import { html, table, update } from "./dom.js";
import { count, prose, time, words } from "./format.js";

/** @import { Move, PageMaker, Status, Task } from "./types.js" */

/** @type {PageMaker} */
export async function clusterPage() {
  const element = html("section");
  return { element, refresh: async () => update(element, ...describe(await get(["status"]))) };
}

/** @param {Status} status */
function describe({ instances, tasks, moves, windows }) {
  /** @param {string | null} id */
  const host = (id) => instances.find(({ instance }) => instance === id)?.host ?? id ?? "–";
  const instanceRows = instances.map((it) => [
    host(it.instance),
    state(it.state, it.state === "ready", it.error),
    it.zone ?? "–",
    String(it.deployment?.number ?? "–"),
    it.active.join(" "),
    it.standbys.join(" "),
    it.version ?? "–",
  ]);
  const taskRows = tasks.map((it) => [
    String(it.task),
    state(it.phase, it.phase === "running", it.error ?? restoring(it)),
    host(it.instance),
    count(it.lag),
    it.standbys.map(({ instance }) => host(instance)).join(", "),
  ]);
  const moveRows = moves.map((it) => [
    String(it.task),
    host(it.from),
    host(it.to),
    it.reason === "stopping" ? "its owner is stopping" : "to even out the work",
    [words(it.phase), restoring(it)].filter(Boolean).join(": "),
  ]);
  const windowRows = windows.map((it) => [it.store, time(it.closed_before), String(it.held_by)]);
  /** @type {[string, string[], import("./dom.js").Child[][]][]} */
  const parts = [
    ["Instances", ["Instance", "State", "Zone", "Deployment", "Partitions", "Standbys", "Version"], instanceRows],
    ["Moves", ["Partition", "From", "To", "Why", "State"], moveRows],
    ["Partitions", ["Partition", "State", "Instance", "Lag", "Standbys"], taskRows],
    ["Windows", ["Store", "Closed before", "Held open by partition"], windowRows],
  ];
  return parts.flatMap(([title, headings, rows]) =>
    rows.length ? [html("h2", {}, title), table(headings, rows)] : [],
  );
}

/** @param {string} name @param {boolean} isGood @param {string | null} detail */
function state(name, isGood, detail) {
  const word = html("span", { class: isGood ? "good" : "bad" }, words(name));
  return html("span", {}, word, detail ? prose(`: ${detail}`) : "");
}

/** @param {Task | Move} task */
function restoring({ restore }) {
  return restore && `${Math.floor((100 * restore.done) / Math.max(1, restore.total))}% of ${restore.source}`;
}
