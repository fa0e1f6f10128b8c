// Shows the page that the address names, and keeps it up to date.

import { currentAddress } from "./address.js";
import { explain, isTransient, pause, Refusal } from "./api.js";
import { clusterPage } from "./cluster.js";
import { deploymentsPage } from "./deployments.js";
import { find, update } from "./dom.js";
import { dropsPage } from "./drops.js";
import { prose } from "./format.js";
import { checkHealth, followHealth, latestHealth } from "./health.js";
import { nodePage } from "./node.js";
import { overviewPage } from "./overview.js";
import { onSignIn } from "./sign-in.js";
import { storesPage } from "./stores.js";
import { tapPage } from "./tap.js";

/** @import { Page, PageMaker } from "./types.js" */

const REFRESH_MS = 1000;

/** @type {Map<string, PageMaker>} */
const PAGES = new Map(
  Object.entries({
    overview: overviewPage,
    node: nodePage,
    cluster: clusterPage,
    stores: storesPage,
    tap: tapPage,
    drops: dropsPage,
    deployments: deploymentsPage,
  }),
);

let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const address = currentAddress();
  const name = ["", "topology"].includes(address.page) ? "overview" : address.page;
  document.querySelectorAll("nav a").forEach((link) => {
    link.ariaCurrent = link.getAttribute("href") === `#${name}` ? "page" : null;
  });
  // The page that is left stays until the next is ready, but must not pass for it.
  find("main").ariaBusy = "true";
  /** @type {Page | undefined} */
  let page;
  while (!signal.aborted) {
    /** @type {unknown} */
    let problem;
    try {
      const make = PAGES.get(name);
      if (!make) throw new Refusal("no_such_page", `the console has no page \`${name}\``);
      page ??= await make(address, signal);
      await page.refresh?.(latestHealth());
    } catch (error) {
      problem = error;
    }
    if (signal.aborted) return;
    mount(page);
    showProblem(problem);
    if (problem && !page && !isTransient(problem)) return;
    await pause(REFRESH_MS);
  }
}

/** @param {Page | undefined} page */
function mount(page) {
  find("main").ariaBusy = null;
  if (page?.element.isConnected) return;
  // A form leads to another address, and so to a new form, in which the keyboard goes on.
  const focused = document.activeElement?.id;
  find("main").replaceChildren(page?.element ?? "");
  if (focused) document.getElementById(focused)?.focus();
}

/** @param {unknown} error */
function showProblem(error) {
  const isSaidAbove = error instanceof Refusal ? error.code === "unauthorized" : !find("#silence").hidden;
  find("main").classList.toggle("old", Boolean(error));
  find("#problem").hidden = !error || isSaidAbove;
  update(find("#problem"), error ? prose(explain(error)) : "");
  if (error && !(error instanceof Refusal)) console.warn(error);
}

const start = () => checkHealth().then(show);
onSignIn(start);
addEventListener("hashchange", show);
start();
followHealth();
