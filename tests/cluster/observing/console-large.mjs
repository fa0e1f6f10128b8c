// A pipeline of 40 nodes.

import assert from "node:assert/strict";
import { test } from "node:test";

import { appears, assertFits, open, screenshot } from "./browser.mjs";

test("no node covers another, each can be read, and its links can be picked out", async () => {
  const page = await open("");
  await appears(page, "a[href='#node/count5'] .rate", /^[1-9]/);
  const boxes = await page
    .locator(".graph a > rect")
    .evaluateAll((all) => all.map((it) => it.getBoundingClientRect().toJSON()));
  assert.equal(boxes.length, 40);
  const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  assert.ok(boxes.every((a) => a.width > 120 && !boxes.some((b) => overlap(a, b))));
  await page.locator("a[href='#node/named3']").focus();
  assert.equal(await page.locator(".graph .chosen").count(), 3);
  await assertFits(page);
  await screenshot(page, "forty");
});

test("at 390 px the nodes are a list", async () => {
  const page = await open("", { width: 390 });
  await appears(page, ".graph li", /^count5[1-9]/);
  assert.equal(await page.locator(".graph li").count(), 40);
  await assertFits(page);
  await screenshot(page, "narrow-forty");
});
