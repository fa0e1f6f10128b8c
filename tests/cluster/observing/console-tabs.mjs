// More tabs than a browser has connections to one host.

import { test } from "node:test";

import { appears, open, until } from "./browser.mjs";

test("seven tabs with taps or live values all work", async () => {
  for (const [address, selector] of [
    ["#tap/counts?key=k2", "td[data-heading=Source]"],
    ["#stores/counts?key=k2", "code.value"],
  ]) {
    const tabs = [];
    for (let tab = 0; tab < 7; tab++) {
      tabs.push(await open(address));
      await appears(tabs[tab], selector);
    }
    const latest = (tab) => tab.locator(selector).first().textContent();
    const before = await Promise.all(tabs.map(latest));
    for (const [index, tab] of tabs.entries()) {
      await until(`tab ${index} to move on`, async () => (await latest(tab)) !== before[index]);
    }
    await Promise.all(tabs.map((tab) => tab.close()));
  }
});
