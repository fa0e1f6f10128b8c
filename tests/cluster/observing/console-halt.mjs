// One of two partitions halts, so that the other waits for it and the lag rises.

import assert from "node:assert/strict";
import { test } from "node:test";

import { appears, open, order, screenshot } from "./browser.mjs";

test("a halt and a wait are explained, and their nodes are marked", async () => {
  const page = await open("");
  await appears(page, "#state", "well");
  await order("halt");
  await appears(page, "#state", "failing");
  await appears(page, "#findings li", /Partition 1 has halted: node checked .*asked to fail/s);
  await appears(page, "a[href='#node/checked'].failing .mark", "halted");
  await appears(page, "#findings li", /regional has waited \d+ s for partition 1/);
  await appears(page, "a[href='#node/regional'].degraded .mark", "waiting");
  await screenshot(page, "halted");
  await order("skip");
  await appears(page, "#state", "well");
  assert.equal(await page.locator(".graph .mark").count(), 0);
});

test("a lag that rises is degraded", async () => {
  const page = await open("");
  await order("pause");
  await appears(page, "#findings li", "Partitions 0, 1: paused until weir resume");
  await appears(page, "#findings li", /Lag is [\d,]+ and rising, most of it at events/);
  await appears(page, "a[href='#node/events'].degraded .mark", "behind");
  assert.equal(await page.locator("#state").textContent(), "degraded");
  await order("resume");
  await appears(page, "#state", "well");
});

test("a page that is opened afterwards has the halt and each intervention", async () => {
  await order("replay and erase");
  const page = await open("");
  await appears(page, "#events tr", "Partition 1 halted");
  await appears(page, "#events tr", "Partition 1 goes on");
  await appears(page, "#events tr", "Paused by ada: <b>why</b>");
  assert.equal(await page.locator("figure .event.halt").count(), 4);
  await screenshot(page, "after-halt");
  await page.getByRole("link", { name: "Deployments" }).click();
  await appears(page, "tr", /erase.*from counts/);
  const commands = await page.locator("td[data-heading=Command]").allTextContents();
  assert.deepEqual(commands, ["erase", "replay", "resume", "pause", "skip", "run"]);
  await appears(page, "tr", /skipada<b>why<\/b>at checked, partition 1, offset \d+/);
  await appears(page, "tr", /replay.*1 to checked/);
  await screenshot(page, "interventions");
});
