// Follows a node: what goes in, what comes out, and what it drops.

import { events, get } from "./api.js";
import { attempt, cell, choice, html, row, table, time } from "./dom.js";

const KEPT_ROWS = 200;

/** @param {string} chosen @param {AbortSignal} leaving @returns {Promise<import("./dom.js").Page>} */
export async function tapPage(chosen, leaving) {
  /** @type {import("./api.js").Topology} */
  const { nodes } = await get("topology");
  const names = nodes.map(({ name }) => name);
  const { select, label } = choice("Node", names, chosen);
  const [key, button] = [html("input", { name: "key", placeholder: "any" }), html("button")];
  const form = html("form", {}, label, html("label", {}, "Key ", key), button);
  const [problem, rows] = [html("p", { class: "bad" }), table(["Event", "Key", "Value", "Timestamp", "Source"], [])];
  /** @type {AbortController | undefined} */
  let running;

  async function follow() {
    running?.abort();
    const own = (running = new AbortController());
    const body = rows.tBodies[0];
    body.replaceChildren();
    button.textContent = "Stop";
    await attempt(async () => {
      const signal = AbortSignal.any([leaving, own.signal]);
      for await (const event of events(`nodes/${select.value}/tap`, { key: key.value }, signal)) {
        const { topic, partition, offset } = event.source ?? {};
        const style = { drop: "bad", halt: "bad", out: "good" }[String(event.event)] ?? "quiet";
        const cells = [cell(event, "key"), cell(event, "value"), time(event.timestamp)];
        const source = topic ? `${topic}:${partition}:${offset}` : "";
        body.prepend(row([html("span", { class: style }, event.summary), ...cells, source]));
        body.children[KEPT_ROWS]?.remove();
      }
    }, problem);
    if (running === own) [running, button.textContent] = [undefined, "Follow"];
  }
  select.onchange = follow;
  key.oninput = () => running?.abort();
  form.onsubmit = (event) => {
    event.preventDefault();
    if (running) running.abort();
    else follow();
  };
  follow();
  return { element: html("section", {}, form, problem, rows) };
}
