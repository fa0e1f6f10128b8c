// Builds elements. Strings only ever become text, so no record can become markup.

/** @typedef {globalThis.Node | string} Child */
/** @typedef {{ element: Element, refresh?: (status: import("./api.js").Status) => unknown }} Page */

/** @template {Element} E @param {E} element @param {Record<string, string | number>} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string | number>} [attributes] @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Child[]} cells */
export function row(cells) {
  return html("tr", {}, ...cells.map((cell) => html("td", {}, cell)));
}

/** @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const head = html("tr", {}, ...headings.map((heading) => html("th", {}, heading)));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ...rows.map(row)));
}

/** @param {string} label @param {string[]} names @param {string} chosen */
export function choice(label, names, chosen) {
  const select = html("select", { name: label.toLowerCase() }, ...names.map((name) => html("option", {}, name)));
  select.value = names.includes(chosen) ? chosen : names[0];
  return { select, label: html("label", {}, `${label} `, select) };
}

/** @param {() => Promise<void>} action @param {HTMLElement} outlet where its failure is shown */
export async function attempt(action, outlet) {
  outlet.textContent = "";
  try {
    await action();
  } catch (error) {
    if (error instanceof Error && error.name !== "AbortError") outlet.textContent = error.message;
  }
}

/** @param {Record<string, unknown>} record @param {"key" | "value"} part */
export function cell(record, part) {
  const form = [part, `${part}_text`, `${part}_base64`].find((name) => name in record);
  return form ? html("code", {}, JSON.stringify(record[form])) : "";
}

/** @param {number | null | undefined} value */
export function count(value) {
  return value?.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 }) ?? "–";
}

/** @param {unknown} ms */
export function time(ms) {
  const date = new Date(typeof ms === "number" ? ms : NaN);
  return Number.isNaN(date.getTime()) ? "–" : date.toISOString().replace("T", " ").replace(".000", "");
}
