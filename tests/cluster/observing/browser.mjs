// What the scripts share. SCREENSHOTS names a directory for their pictures. With CONSOLE_FROM_DISK, the console's
// files come from the checkout, so that a change to them needs no build.
// BROWSER_PATIENCE_MS makes a failure come sooner.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { after, afterEach } from "node:test";
import { setTimeout } from "node:timers/promises";

export const { WEIR_URL, WEIR_TOKEN } = process.env;
const { CHROMIUM, SCREENSHOTS, REPLIES, CONSOLE_FROM_DISK } = process.env;
const { chromium } = createRequire(import.meta.url)("playwright-core");

const PATIENCE_MS = Number(process.env.BROWSER_PATIENCE_MS ?? 120_000);
const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const browser = await chromium.launch({ executablePath: CHROMIUM, args, timeout: 150_000 });
const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
context.setDefaultTimeout(PATIENCE_MS);
const troubles = [];
context.on("weberror", (error) => troubles.push(error.error().stack));
context.on("dialog", (dialog) => troubles.push(`a record ran: ${dialog.message()}`));
context.on("request", (it) => new URL(it.url()).hostname === "127.0.0.1" || troubles.push(`fetched ${it.url()}`));
context.on("console", (it) => /Content Security|TypeError: (?!Failed)/.test(it.text()) && troubles.push(it.text()));
if (CONSOLE_FROM_DISK) {
  await context.route("**/console/**", (route) =>
    route.fulfill({ path: `host/http${new URL(route.request().url()).pathname}` }),
  );
}

afterEach(async () => {
  await Promise.all(context.pages().map((page) => page.close()));
  assert.deepEqual(troubles.splice(0), []);
});
after(() => browser.close());

/**
 * Opens a tab, which is signed in unless `token` is empty.
 * @param {string} address @param {{ token?: string, url?: string, width?: number }} [options]
 */
export async function open(address, { token = WEIR_TOKEN, url = WEIR_URL, width = 1280 } = {}) {
  const page = await context.newPage();
  await page.setViewportSize({ width, height: 800 });
  if (token) await page.addInitScript((it) => globalThis.sessionStorage.setItem("weir.token", it), token);
  await page.goto(`${url}/${address}`);
  return page;
}

/** Waits for a visible element with that text. @param {string} selector @param {string | RegExp} [hasText] */
export function appears(page, selector, hasText) {
  return page.locator(selector, { hasText }).filter({ visible: true }).first().waitFor();
}

/** @param {string} selector @returns {Promise<string[]>} */
export function texts(page, selector) {
  return page.locator(selector).allTextContents();
}

/** @param {string} what @param {() => unknown} condition */
export async function until(what, condition) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await condition()); await setTimeout(50)) {
    assert.ok(Date.now() < deadline, `timed out waiting for ${what}`);
  }
}

let orders = 0;

/** Has the test that runs this script do something, and returns its reply. @param {string} what */
export async function order(what) {
  const reply = `${REPLIES}/${orders++}`;
  console.error(`order: ${what}`);
  await until(what, () => existsSync(reply));
  return readFileSync(reply, "utf8");
}

/** @param {string} name */
export async function screenshot(page, name) {
  if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${name}.png`, fullPage: true });
}

/** Fails if the page is wider than its window. */
export async function assertFits(page) {
  const excess = await page.locator("html").evaluate((it) => it.scrollWidth - it.clientWidth);
  assert.equal(excess, 0, page.url());
}
