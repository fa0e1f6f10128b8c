// What has been deployed, newest first.

import { get } from "./api.js";
import { html, table } from "./dom.js";

/**
 * @typedef {{ number: number, state: string, time: string, command: string, to?: number,
 *   components: Record<string, string> }} Deployment
 */

const DIGEST_SHOWN = 12;

/** @returns {import("./dom.js").Page} */
export function deploymentsPage() {
  const element = html("section");
  async function refresh() {
    /** @type {{ deployments: Deployment[] }} */
    const { deployments } = await get("deployments");
    const rows = deployments.map(({ number, state, time, command, to, components }) => {
      const digests = Object.entries(components).map(([name, digest]) => `${name} ${digest.slice(0, DIGEST_SHOWN)}`);
      const badge = html("span", { class: state === "current" ? "good" : "quiet" }, state);
      return [String(number), badge, time, to ? `${command} to ${to}` : command, html("code", {}, digests.join("\n"))];
    });
    element.replaceChildren(html("h2", {}, "Deployments"), table(["Number", "State", "Time", "By", "Plugins"], rows));
  }
  return { element, refresh };
}
