// Follows a node: what goes in, what comes out, and what it drops.

import { addressOf } from "./address.js";
import { holdsSelection, html, link, table } from "./dom.js";
import { chooseNode, describe, HEADINGS, readTap } from "./tapping.js";

/** @import { PageMaker, TapEvent } from "./types.js" */

const KEPT_ROWS = 200;

/** @type {PageMaker} */
export async function tapPage(address, leaving) {
  const hold = html("button", { type: "button", id: "hold" }, "Pause");
  const { element, node } = await chooseNode(address, hold);
  if (!node)
    return { element: html("section", {}, element, html("p", {}, "Choose a node to see its records as they pass.")) };
  const rows = table(HEADINGS, []);
  const body = rows.tBodies[0];
  /** What has come while the table stands still. @type {TapEvent[]} */
  let waiting = [];
  let isPaused = false;
  hold.onclick = () => {
    isPaused = !isPaused;
    hold.textContent = isPaused ? "Go on" : "Pause";
  };

  /** @param {TapEvent[]} events */
  function take(events) {
    waiting = [...waiting, ...events].slice(-KEPT_ROWS);
    if (isPaused || holdsSelection(body)) return;
    body.prepend(...waiting.splice(0).map(describe).reverse());
    while (body.rows.length > KEPT_ROWS) body.deleteRow(-1);
  }
  const drops = link(addressOf("drops", node, Object.fromEntries(address.query)), "Keep only its drops");
  return { element: html("section", {}, element, readTap(address, take, leaving), html("p", {}, drops), rows) };
}
