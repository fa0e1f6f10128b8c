// Two instances with `standbys: 1`, of which the one that does not serve the page freezes and then dies.

import assert from "node:assert/strict";
import { test } from "node:test";

import { appears, open, order, screenshot } from "./browser.mjs";

const RATE = "a[href='#node/events'] .rate";

test("while a peer misses polls the rate is unknown, and afterwards it is true", async () => {
  const page = await open("");
  await appears(page, "#state", "well");
  await appears(page, RATE, /^0\/s$/);
  const shown = await page.locator(".graph").evaluateHandle((graph, selector) => {
    const all = new Set();
    const note = () => all.add(graph.querySelector(selector).textContent);
    new globalThis.MutationObserver(note).observe(graph, { subtree: true, characterData: true, childList: true });
    return all;
  }, RATE);
  await order("freeze");
  await appears(page, RATE, "rate unknown");
  await appears(page, "#findings li", /Instance .* cannot be asked/);
  await order("thaw");
  await appears(page, RATE, /^0\/s$/);
  await order("send 120");
  await appears(page, RATE, /^[1-9]/);
  await appears(page, RATE, /^0\/s$/);
  const rates = (await shown.evaluate((all) => [...all])).filter((text) => text !== "rate unknown");
  // A rate spans six seconds, give or take a late sample.
  assert.ok(rates.length > 1 && rates.every((text) => parseFloat(text.replaceAll(",", "")) <= 40), String(rates));
});

test("with one of two instances gone it is degraded for want of standbys, and the move is marked", async () => {
  const page = await open("");
  await appears(page, "#state", "well");
  await order("kill");
  await appears(page, "#findings li", /not running on any instance that answers/);
  await appears(page, "#events tr", /Partition \d moved from/);
  await appears(page, "#events tr", /Instance .* left/);
  await page.locator("#findings li:not([data-code=standbys])").first().waitFor({ state: "detached" });
  await appears(page, "#findings li", "Partitions 0, 1: fewer standbys than the pipeline asks for");
  assert.equal(await page.locator("#state").textContent(), "degraded");
  await screenshot(page, "degraded");
});

test("an instance that starts later has the history from before", async () => {
  const page = await open("", { url: await order("start another") });
  await appears(page, "#events tr", /Instance .* left/);
  await appears(page, "figure .event.move");
  await appears(page, "#state", "well");
});
