// Shows what a deployment changed.

import { html } from "./dom.js";

/** @import { Change } from "./types.js" */

/** @param {Change} change */
export function describeChange({ path, before, after }) {
  const verb = before === null ? "added" : after === null ? "removed" : "changed";
  const sides = [side("del", before, after), side("ins", after, before)];
  // Texts that read alike differ in a masked secret.
  const shown = before === after ? [html("p", {}, "A value that is not shown has changed.")] : sides;
  return html(
    "div",
    { class: "change" },
    html("h3", {}, html("code", {}, path), ` ${verb}`),
    html("div", {}, ...shown),
  );
}

/** Marks the lines that the other side lacks. @param {"del" | "ins"} tag @param {string | null} text @param {string | null} other */
function side(tag, text, other) {
  if (text === null) return "";
  const others = new Set(other?.split("\n"));
  const lines = text.trimEnd().split("\n");
  const marked = lines.map((line) => html(others.has(line) ? "span" : tag, {}, `${line}\n`));
  return html("pre", { "data-heading": tag === "del" ? "Before" : "After" }, ...marked);
}
