// The console of one instance under load. console.rs has the pipeline and the rows.

import assert from "node:assert/strict";
import { test } from "node:test";

import { appears, assertFits, open, order, screenshot, texts, until, WEIR_TOKEN, WEIR_URL } from "./browser.mjs";

const MARKUP = '{"html":"<img src=x onerror=alert(1)>","id":12345678901234567890}';

/** @param {string} match @param {string} key */
async function search(page, match, key) {
  await page.locator("main:not([aria-busy])").getByLabel("Match").selectOption(match);
  await page.getByLabel("Key").fill(key);
  await page.getByLabel("Key").press("Enter");
}

test("a token that is wrong or oddly pasted is called so", async () => {
  const page = await open("", { token: "" });
  await appears(page, "#refusal", "http.token");
  const signIn = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.getByRole("button", { name: "Sign in" }).click();
  };
  await signIn("wrong");
  await appears(page, "#refusal", "That token is wrong.");
  await signIn(`${WEIR_TOKEN}\u200b`);
  await appears(page, "#refusal", "U+200B");
  await signIn(`"${WEIR_TOKEN}"`);
  await appears(page, "#refusal", "without its quotes");
  await screenshot(page, "token");
  assert.ok(await page.locator("#silence").isHidden());
  await signIn(` Bearer ${WEIR_TOKEN} `);
  await appears(page, "#state", "well");
  await appears(page, ".graph .name");
  assert.ok(await page.locator("#sign-in").isHidden());
});

test("the overview has the graph with rates, and the history; the cluster has its partitions", async () => {
  const page = await open("");
  await appears(page, "a[href='#node/counts'] .rate", /^[1-9][\d,.]*\/s$/);
  assert.deepEqual(await texts(page, ".graph .name"), ["events", "names", "checked", "known", "counts", "secondly"]);
  assert.equal(await page.locator(".graph .link").count(), 5);
  assert.equal(await page.locator(".graph .lookup").count(), 1);
  await appears(page, "figure[aria-label^=Drops] .u-series", /join miss[1-9]/);
  await appears(page, "figure[aria-label^=Commit] .u-series", /mean\d/);
  await appears(page, "#events tr", "Deployment 1");
  await screenshot(page, "overview");
  await page.getByRole("link", { name: "Cluster" }).click();
  await appears(page, "tr", `${new URL(WEIR_URL).host}ready`);
  assert.equal(await page.locator("tr", { hasText: "running" }).count(), 2);
  await page.route("**/v1/status*", async (route) => {
    const status = await (await route.fetch()).json();
    const restore = { source: "a peer's copy", done: 1, total: 4 };
    const moves = [{ task: 1, from: "a", to: "b", reason: "stopping", phase: "warming", restore }];
    await route.fulfill({ json: { ...status, moves } });
  });
  await appears(page, "tr", "1abits owner is stoppingwarming: 25% of a peer's copy");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("a reload, a shared address and Back show the same view, and an unknown name says so", async () => {
  const page = await open("#stores");
  await page.getByLabel("Store").selectOption("counts");
  await appears(page, "code.key", '"k0"');
  await search(page, "exact key", "k7");
  const showsKey = async (tab) => {
    await appears(tab, "#rows-status", "1 row,");
    assert.deepEqual(await texts(tab, "code.key"), ['"k7"']);
    assert.equal(await tab.getByLabel("Store").inputValue(), "counts");
  };
  await showsKey(page);
  await page.reload();
  await showsKey(page);
  await showsKey(await open(new URL(page.url()).hash));

  await page.getByRole("link", { name: "Tap" }).click();
  await page.getByLabel("Node").selectOption("known");
  await appears(page, "#tap-status", "Following known");
  await page.getByLabel("Key").fill("k7");
  await page.getByRole("button", { name: "Follow" }).click();
  await page.waitForURL("**#tap/known?key=k7");
  await page.reload();
  await appears(page, "tr", /dropped: join miss"k7"/);
  assert.deepEqual(new Set(await texts(page, "code.key")), new Set(['"k7"']));
  await screenshot(page, "tap");
  for (let step = 0; step < 3; step++) await page.goBack();
  await showsKey(page);

  for (const [address, text] of [
    ["#stores/nmaes", "There is no queryable store nmaes."],
    ["#tap/%3Cb%3E", "There is no node <b>."],
    ["#node/constructor", "There is no node constructor."],
    ["#deployments/99", "There is no deployment 99"],
    ["#nowhere%", "The console has no page nowhere%."],
  ]) {
    await page.goto(`${WEIR_URL}/${address}`);
    await appears(page, "[role=alert]", text);
    assert.equal(await page.locator("main tr").count(), 0);
  }
});

test("a key is found exactly, by its prefix, or with its windows, and its value is live", async () => {
  const page = await open("#stores/names");
  await search(page, "exact key", "row-1");
  await appears(page, "#rows-status", "No such key in names.");
  assert.deepEqual(await texts(page, "code.key"), []);
  await order("put row-1");
  await appears(page, "tr", '"row-1""put"');
  await search(page, "prefix", "row-1");
  await appears(page, "#rows-status", "11 rows, and no more. Live");
  await order("delete row-1");
  await appears(page, "#rows-status", "10 rows, and no more.");
  const tens = Array.from({ length: 10 }, (_, digit) => `"row-1${digit}"`);
  assert.deepEqual(await texts(page, "code.key"), tens);
  await search(page, "prefix", "nobody");
  await appears(page, "#rows-status", "No key in names starts so.");

  await page.goto(`${WEIR_URL}/#stores/secondly?key=k1`);
  await appears(page, "td[data-heading=Window]", /Z to .*Z/);
  const newest = () => page.locator("td[data-heading=Window]").first().textContent();
  const first = await newest();
  await until("a later window", async () => (await newest()) > first);
  assert.deepEqual(new Set(await texts(page, "code.key")), new Set(['"k1"']));
  await screenshot(page, "windows");
});

test("values are shown as stored, and as text", async () => {
  const stored = '{"2":12345678.123456789012,"1":1.10,"value":[1E2,"\\u0041,}"]}';
  const page = await open("#stores/names");
  await appears(page, "tr", "row-00");
  assert.deepEqual((await texts(page, "tbody code")).slice(0, 4), ['"<b>bold</b>"', MARKUP, '"a/../?#&%"', stored]);
  assert.equal(await page.locator("main b, main img").count(), 0);
  await page.getByRole("link", { name: "a/../?#&%" }).click();
  await appears(page, "#rows-status", "1 row,");
  assert.deepEqual(await texts(page, "code.value"), [stored]);

  await page.goto(`${WEIR_URL}/#tap/names`);
  await appears(page, "#tap-status", "Following");
  await order("put numbers");
  await appears(page, "code.value");
  assert.deepEqual(await texts(page, "code.value"), [stored]);
});

test("a page that fails can be tried again, and the end is marked", async () => {
  const page = await open("#stores/names");
  await appears(page, "#rows-status", "50 rows so far");
  await page.route("**/keys?*", (route) => route.abort(), { times: 1 });
  await page.getByRole("button", { name: "More" }).click();
  await appears(page, "#rows-status", "The list is not complete.");
  await page.getByRole("button", { name: "Try again" }).click();
  await appears(page, "#rows-status", "62 rows, and no more.");
  assert.equal(await page.locator("tbody tr").count(), 62);
  assert.ok(await page.locator("#more").isHidden());
});

test("drops have a view of their own, in which they stay", async () => {
  const page = await open("#drops");
  await page.locator("tr", { hasText: "join miss" }).getByRole("link", { name: "known" }).click();
  await appears(page, "#tap-status", "Following known");
  await appears(page, "tr", "dropped: join miss");
  const first = await page.locator("td[data-heading=Source]").first().textContent();
  await appears(page, "#kept", /the first 100 of [2-9]\d\d join miss/);
  assert.equal(await page.locator("td[data-heading=Source]").first().textContent(), first);

  await page.getByLabel("Node").selectOption("checked");
  await appears(page, "#tap-status", "Following checked");
  await order("fail once");
  await appears(page, "tr", /asked to fail.*"failing"/s);
  for (let poll = 0; poll < 3; poll++) await page.waitForResponse("**/tap/batch?*");
  assert.deepEqual(await texts(page, "code.key"), ['"failing"']);
  await screenshot(page, "drops");
});

test("a deployment and a node show the pipeline and what changed, and no secret", async () => {
  await order("deploy");
  const page = await open("#deployments");
  const answers = [];
  page.on("response", (it) => /\/deployments\/\d/.test(it.url()) && answers.push(it.text()));
  await appears(page, "tr", /Deployment 2current.*deployada<i>more grace<\/i>probe [0-9a-f]{12}/);
  await page.getByRole("link", { name: "Deployment 2" }).click();
  await appears(page, "h2", "What changed since deployment 1");
  assert.deepEqual(await texts(page, ".change h3"), ["nodes.secondly changed", "plugins.probe changed"]);
  assert.deepEqual((await texts(page, "del")).slice(0, 1), ["    grace: 0s\n"]);
  assert.deepEqual((await texts(page, "ins")).slice(0, 1), ["    grace: 5s\n"]);
  await appears(page, "#pipeline", 'tag: "${SECRET}"');
  await screenshot(page, "deployment");

  await page.getByRole("link", { name: "Overview" }).click();
  await page.locator(".graph a", { hasText: "secondly" }).click();
  await appears(page, "dd", "tumbling 1s, grace 5s");
  await appears(page, "h2", "Last changed by deployment 2");
  await screenshot(page, "node");
  const all = (await Promise.all(answers)).join();
  assert.match(all, /api_key: \*+/);
  assert.doesNotMatch(all, new RegExp(`resolved-secret|written-secret|${WEIR_TOKEN}`));
});

test("focus, selection and the marks in charts last through refreshes", async () => {
  const page = await open("");
  const rate = page.locator("a[href='#node/events'] .rate");
  await page.locator("a[href='#node/events']").focus();
  await page.keyboard.press("Tab");
  const event = page.locator("#events td span", { hasText: "Deployment 1" });
  await event.evaluate((it) => it.ownerDocument.getSelection().selectAllChildren(it));
  const mark = await page.locator("figure .event.deployment").first().elementHandle();
  const before = await rate.textContent();
  await until("the graph to change", async () => (await rate.textContent()) !== before);
  // The second answer shows that the first has been drawn.
  await page.waitForResponse("**/history?*");
  await page.waitForResponse("**/history?*");
  assert.equal(await page.evaluate(() => String(globalThis.getSelection())), "Deployment 1");
  assert.ok(await mark.evaluate((it) => it.isConnected));
  await page.keyboard.press("Enter");
  await appears(page, "h2", "Node names");

  await page.goto(`${WEIR_URL}/#stores/counts`);
  await search(page, "prefix", "k2");
  await appears(page, "#rows-status", "5 rows,");
  assert.equal(await page.locator(":focus").getAttribute("id"), "key");
  const [selected, other] = [0, 1].map((row) => page.locator("code.value").nth(row));
  const value = await selected.evaluate(
    (it) => (it.ownerDocument.getSelection().selectAllChildren(it), it.textContent),
  );
  await until("the values to move on", async () => Number(await other.textContent()) > Number(value) + 5);
  assert.equal(await page.evaluate(() => String(globalThis.getSelection())), value);
  await page.evaluate(() => globalThis.getSelection().removeAllRanges());
  await until("the value to catch up", async () => (await selected.textContent()) !== value);
});

test("every page fits a window of 390 px, and values have its width", async () => {
  const page = await open("", { width: 390 });
  for (const [name, address, selector] of [
    ["overview", "#overview", "#events td"],
    ["cluster", "#cluster", "td[data-heading=Lag]"],
    ["node", "#node/secondly", "ins"],
    ["deployment", "#deployments/2", "#pipeline"],
    ["tap", "#tap/known?key=k3", "code.value"],
    ["stores", "#stores/names?prefix=%3C", ".live"],
  ]) {
    await page.goto(`${WEIR_URL}/${address}`);
    await appears(page, selector);
    await assertFits(page);
    await screenshot(page, `narrow-${name}`);
  }
  assert.ok((await page.locator("code.value").boundingBox()).width > 300);
});

test("a frozen instance brings a warning, and its figures are marked as old", async () => {
  const page = await open("");
  await appears(page, "#state", "well");
  await appears(page, ".graph .rate");
  await order("freeze");
  await appears(page, "#silence", /does not answer.*figures below are old/);
  assert.equal(await page.locator("#state").textContent(), "unknown");
  const style = await page
    .locator(".graph .rate")
    .first()
    .evaluate((it) => globalThis.getComputedStyle(it).textDecorationLine);
  assert.equal(style, "line-through");
  await screenshot(page, "frozen");
  await order("thaw");
  await page.locator("body:not(.old) #silence").waitFor({ state: "attached" });
});
