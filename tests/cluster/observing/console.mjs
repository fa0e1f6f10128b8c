// Run by console.rs, against its instance. SCREENSHOTS names a directory for a picture of each page.

import assert from "node:assert/strict";
import { createRequire } from "node:module";

const { WEIR_URL, WEIR_TOKEN, CHROMIUM, SCREENSHOTS } = process.env;
const { chromium } = createRequire(import.meta.url)("playwright-core");

const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const browser = await chromium.launch({ executablePath: CHROMIUM, args, timeout: 150_000 });
const page = await browser.newPage({ viewport: { width: 1100, height: 760 } });
page.setDefaultTimeout(120_000);
const troubles = [];
page.on("pageerror", (error) => troubles.push(error.message));
page.on("dialog", (dialog) => troubles.push(`a record ran: ${dialog.message()}`));
page.on("request", (request) => request.url().startsWith(WEIR_URL) || troubles.push(`fetched ${request.url()}`));

const appears = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

async function visit(name, check) {
  await page.getByRole("link", { name, exact: true }).click();
  await check();
  if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${name.toLowerCase()}.png` });
}

await page.goto(WEIR_URL);
await page.getByLabel("Token").fill("wrong");
await page.getByRole("button", { name: "Sign in" }).click();
await appears("#problem", "http.token");
await page.getByLabel("Token").fill(WEIR_TOKEN);
await page.getByRole("button", { name: "Sign in" }).click();
await appears("#health", "2 of 2 partitions running");

await visit("Topology", async () => {
  await appears("svg a[href='#tap/counts'] text.good", /^[1-9][\d,.]*\/s$/);
  const names = await page.locator("svg text.name").allTextContents();
  assert.deepEqual(names, ["events", "names", "checked", "known", "counts", "secondly"]);
  assert.equal(await page.locator("svg path").count(), 5);
  assert.equal(await page.locator("svg path.lookup").count(), 1);
  await appears("tr", /known.*join miss/);
});

await visit("Cluster", async () => {
  await appears("tr", `${new URL(WEIR_URL).host}ready`);
  assert.equal(await page.locator("tr", { hasText: "running" }).count(), 2);
});

await visit("Stores", async () => {
  await page.getByLabel("Store").selectOption("names");
  await appears("tr", "row-48");
  const cells = await page.locator("tbody tr").first().locator("code").allTextContents();
  assert.deepEqual(cells, ['"<b>bold</b>"', '{"html":"<img src=x onerror=alert(1)>","id":12345678901234567890}']);
  assert.equal(await page.locator("main b, main img").count(), 0);
  await page.getByRole("button", { name: "More" }).click();
  await appears("tr", "row-59");
  assert.equal(await page.locator("tbody tr").count(), 61);
});

await visit("Tap", async () => {
  await page.getByLabel("Node").selectOption("known");
  await page.getByLabel("Key").fill("k7");
  await page.getByRole("button", { name: "Follow" }).click();
  await appears("tr", /dropped: join miss"k7"/);
  const keys = await page.locator("tbody td:nth-child(2)").allTextContents();
  assert.deepEqual(new Set(keys.filter(Boolean)), new Set(['"k7"']));
});

await visit("Deployments", () => appears("tr", /1current.*runprobe [0-9a-f]{12}/));

assert.deepEqual(troubles, []);
await browser.close();
