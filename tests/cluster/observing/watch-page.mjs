// The manual's example of a web page, served from origins of its own.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";

import { appears, open, order, texts } from "./browser.mjs";

/** Serves the page on a free port until the test ends, and returns its origin. */
async function serve(context) {
  const server = createServer((_, response) => response.end(readFileSync("docs/watch.html")));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  context.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

test("the page follows a prefix, but only from an origin that is listed", async (context) => {
  const [listed, other] = [await serve(context), await serve(context)];
  const weir = await order(`allow ${listed}`);
  const follow = async (url) => {
    const page = await open("watch.html", { url, token: "" });
    for (const [label, text] of Object.entries({ Instance: weir, Store: "rows", Prefix: "a", "Read token": "read" })) {
      await page.getByLabel(label).fill(text);
    }
    await page.getByRole("button").click();
    return page;
  };
  const page = await follow(listed);
  await appears(page, "#state", "Live");
  assert.deepEqual(await texts(page, "td"), ['"a1"', "1"]);
  await order("change");
  await appears(page, "td", "<b>");
  await page.locator("td", { hasText: "a1" }).waitFor({ state: "detached" });
  assert.deepEqual(await texts(page, "td"), ['"a2"', '"<b>"']);

  const read = (tab, path, token) =>
    tab.evaluate(
      ([url, authorization]) => fetch(url, { headers: { authorization } }).then((it) => it.status, String),
      [`${weir}/v1/${path}`, `Bearer ${token}`],
    );
  assert.equal(await read(page, "stores/rows/keys/a2", "read"), 200);
  assert.equal(await read(page, "stores/rows/keys/a2", "wrong"), 401);
  assert.match(await read(page, "status", "read"), /TypeError/);
  const stranger = await follow(other);
  await appears(stranger, "#state", "Refused");
  assert.deepEqual(await texts(stranger, "td"), []);
  assert.match(await read(stranger, "stores/rows/keys/a2", "read"), /TypeError/);
});
