// Says on every page whether the application is well, and whether that is still known.

import { addressOf } from "./address.js";
import { explain, get, pause, Refusal, token } from "./api.js";
import { find, html, link, update } from "./dom.js";
import { clock, count, prose } from "./format.js";
import { askForToken, hideSignIn } from "./sign-in.js";

/** @import { Finding, Health } from "./types.js" */

const INTERVAL_MS = 1000;
/** The route never waits for anything, so an instance that takes longer is frozen or out of reach. */
const TIMEOUT_MS = 4000;
/** An instance renews its verdict several times in this time. */
const OLD_AFTER_MS = 12_000;

/** The latest verdict, and when the instance reached it. @type {{ health: Health, at: number } | undefined} */
let latest;

/** Fires `change` with each verdict, for what must agree with the findings at once. */
export const verdicts = new EventTarget();

export function latestHealth() {
  return latest?.health;
}

export async function followHealth() {
  for (;;) {
    await pause(INTERVAL_MS);
    await checkHealth();
  }
}

export async function checkHealth() {
  const sent = token.get();
  try {
    /** @type {Health} */
    const health = await get(["health"], {}, TIMEOUT_MS);
    latest = { health, at: Date.now() - health.age_ms };
    hideSignIn();
    show(health);
    verdicts.dispatchEvent(new Event("change"));
    markOld(health.age_ms > OLD_AFTER_MS ? "This instance has stalled." : undefined);
  } catch (error) {
    const needsToken = error instanceof Refusal && error.code === "unauthorized";
    if (needsToken && sent === token.get()) askForToken();
    if (latest || !needsToken) markOld(needsToken ? "This instance no longer takes the token." : explain(error));
  }
}

/** @param {Health} health */
function show({ application, state, findings, lag }) {
  find("#health").className = state;
  document.title = `${state === "well" ? "" : `${state} · `}${application} · weir`;
  update(find("#application"), application);
  // It is set directly, since no selection may hold it back.
  if (find("#state").textContent !== state) find("#state").textContent = state;
  update(find("#lag"), `lag ${count(lag)}`);
  update(find("#findings"), ...findings.map(describe));
}

/** @param {Finding} finding */
function describe({ severity, code, message, node }) {
  const more = node ? link(addressOf("node", node), `Open ${node}`) : "";
  return html("li", { class: severity, "data-code": code }, prose(message), " ", more);
}

/** @param {string | undefined} why the figures are old, if they are */
function markOld(why) {
  document.body.classList.toggle("old", Boolean(why));
  find("#silence").hidden = !why;
  if (!why) return;
  find("#health").className = "unknown";
  find("#state").textContent = "unknown";
  document.title = `unknown · ${latest?.health.application ?? "weir"}`;
  const age = latest
    ? ` The figures below are old: they are from ${clock(latest.at)}. Any other instance serves this page too.`
    : "";
  update(find("#silence"), why + age);
}
