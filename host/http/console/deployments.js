// What has been deployed and ordered, newest first, and each deployment's pipeline.

import { addressOf } from "./address.js";
import { get } from "./api.js";
import { describeChange } from "./changes.js";
import { html, link, row, table, update } from "./dom.js";
import { count, time } from "./format.js";

/** @import { Deployment, Intervention, Listing, PageMaker, Shipped } from "./types.js" */

const HEADINGS = ["Number", "State", "Time", "Command", "Author", "Message", "Details"];
const DIGEST_SHOWN = 12;

/** @type {PageMaker} */
export async function deploymentsPage({ name }) {
  const list = html("div");
  async function refresh() {
    /** @type {Listing} */
    const { deployments, interventions } = await get(["deployments"]);
    // An intervention stands above the deployment that was current.
    const rows = [
      ...interventions.map((it, age) => ({
        under: it.deployment,
        row: ofIntervention(it, interventions.length - age),
      })),
      ...deployments.map((it) => ({ under: it.number, row: ofDeployment(it) })),
    ];
    const shown = rows.filter(({ under }) => !name || String(under) === name).sort((a, b) => b.under - a.under);
    update(
      list,
      table(
        HEADINGS,
        shown.map((it) => it.row),
      ),
    );
  }
  const title = html("h2", {}, name ? `Deployment ${name}` : "Deployments and interventions");
  const details = name ? describe(await get(["deployments", name])) : [];
  return { element: html("section", {}, title, list, ...details), refresh };
}

/** @param {Deployment} deployment */
function ofDeployment({ number, state, time: at, command, to, author, message, rebuilt = [], components }) {
  const digests = Object.entries(components).map(([name, digest]) => `${name} ${digest.slice(0, DIGEST_SHOWN)}`);
  const details = [...rebuilt.map((node) => `rebuilds ${node}`), ...digests];
  const cells = [
    link(addressOf("deployments", number), `Deployment ${number}`),
    html("span", { class: state === "current" ? "good" : "quiet" }, state),
    time(at),
    to ? `${command} to ${to}` : command,
  ];
  return row(HEADINGS, [...cells, author ?? "", message ?? "", lines(details)], { id: `deployment-${number}` });
}

/** @param {Intervention} intervention @param {number} number */
function ofIntervention({ time: at, command, author, message, records = [], letters = {}, store }, number) {
  const details = [
    ...records.map(({ node, partition, offset }) => `at ${node}, partition ${partition}, offset ${offset}`),
    ...Object.entries(letters).map(([node, records]) => `${count(records)} to ${node}`),
    ...(store ? [`from ${store}`] : []),
  ];
  const cells = ["", "", time(at), command, author ?? "", message ?? "", lines(details)];
  return row(HEADINGS, cells, { id: `intervention-${number}` });
}

/** @param {string[]} texts */
function lines(texts) {
  return texts.length ? html("code", {}, texts.join("\n")) : "";
}

/** @param {Shipped} shipped */
function describe({ pipeline, compared_with, changes }) {
  const nothing =
    compared_with === null ? "No earlier deployment is at hand to compare with." : "Its files are the same.";
  return [
    html("h2", {}, compared_with === null ? "What changed" : `What changed since deployment ${compared_with}`),
    ...(changes.length ? changes.map(describeChange) : [html("p", {}, nothing)]),
    html("h2", {}, "Pipeline"),
    html("pre", { id: "pipeline" }, pipeline),
  ];
}
