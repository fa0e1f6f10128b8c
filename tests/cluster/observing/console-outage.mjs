// Kafka stops answering for a while.

import assert from "node:assert/strict";
import { test } from "node:test";

import { appears, open, order, screenshot } from "./browser.mjs";

test("during an outage the console names Kafka", async () => {
  const live = await open("#stores/counts?key=k1");
  await appears(live, ".live");
  await appears(live, "#state", "well");
  await order("freeze Kafka");
  const page = await open("");
  await appears(page, "#findings li:first-child", /^Kafka has not answered for \d+ s/);
  assert.equal(await page.locator("#state").textContent(), "failing");
  await appears(page, "#lag", "lag unknown");
  await appears(live, "#rows-status .bad");
  await screenshot(page, "during-outage");
  await order("thaw Kafka");
  await appears(page, "#state", "well");
  await appears(live, ".live");
});

test("a page that is opened afterwards has it in every chart", async () => {
  const page = await open("");
  await appears(page, "#events tr", "Kafka stopped answering");
  await appears(page, "#events tr", "Kafka answers again");
  const titles = ["Lag, in records", "Records a second", "Drops a second", "Commit time, in ms"];
  for (const title of titles) {
    const chart = page.getByRole("figure", { name: title });
    assert.ok((await chart.locator(".event.outage").first().boundingBox()).width > 5, title);
    assert.equal(await chart.locator(".event.deployment").count(), 1);
    await chart.locator(".u-over").hover();
    await chart.locator(".u-series", { hasText: /^at\d\d:\d\d:\d\dZ$/ }).waitFor();
  }
  await page.mouse.move(0, 0);
  await appears(page, "figure[aria-label^=Records] .u-series", /read\d/);
  await screenshot(page, "after-outage");
});
