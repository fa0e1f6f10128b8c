// Shows the page that the address names, and keeps it up to date.

import { get, Refusal, signIn } from "./api.js";
import { clusterPage } from "./cluster.js";
import { deploymentsPage } from "./deployments.js";
import { count } from "./dom.js";
import { storesPage } from "./stores.js";
import { tapPage } from "./tap.js";
import { topologyPage } from "./topology.js";

/** @import { Page } from "./dom.js" */

const REFRESH_MS = 2000;

/** @type {Map<string, (argument: string, leaving: AbortSignal) => Page | Promise<Page>>} */
const PAGES = new Map(
  Object.entries({
    topology: topologyPage,
    cluster: clusterPage,
    stores: storesPage,
    tap: tapPage,
    deployments: deploymentsPage,
  }),
);

/** @param {string} selector */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const form = /** @type {HTMLFormElement} */ (find("#sign-in"));
let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [asked, argument = ""] = location.hash.slice(1).split("/");
  const name = PAGES.has(asked) ? asked : "topology";
  document.querySelectorAll("nav a").forEach((link) => {
    link.ariaCurrent = link.getAttribute("href") === `#${name}` ? "page" : null;
  });
  /** @type {Page | undefined} */
  let page;
  while (!signal.aborted) {
    try {
      const status = await get("status");
      showHealth(status);
      page ??= await PAGES.get(name)?.(argument, signal);
      await page?.refresh?.(status);
      if (page && !page.element.isConnected && !signal.aborted) find("main").replaceChildren(page.element);
      showProblem(undefined);
    } catch (error) {
      showProblem(error);
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

/** @param {import("./api.js").Status} status */
function showHealth({ application, tasks, lag }) {
  const running = tasks.filter(({ phase }) => phase === "running").length;
  document.title = `${application} · weir`;
  find("#application").textContent = application;
  find("#health").textContent = `${running} of ${tasks.length} partitions running, lag ${count(lag)}`;
  find("#health").className = running > 0 && running === tasks.length ? "good" : "bad";
}

/** @param {unknown} error */
function showProblem(error) {
  form.hidden = !(error instanceof Refusal && error.code === "unauthorized");
  find("#problem").hidden = !error;
  find("#problem").textContent = form.hidden
    ? String(error instanceof Refusal ? error.message : "This instance does not answer.")
    : "This needs the pipeline's http.token.";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(String(new FormData(form).get("token")));
  form.reset();
  show();
});
addEventListener("hashchange", show);
show();
