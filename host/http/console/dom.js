// Builds and updates elements. Strings only ever become text, so no record can become markup.

import { Idiomorph } from "./vendor/idiomorph/idiomorph.esm.js";

/** @typedef {Node | string} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.append(...children.filter((child) => child !== ""));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} selector */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {string} href @param {Child} text */
export function link(href, text) {
  return html("a", { href }, text);
}

/** Whether a selection begins or ends within the node. @param {Node} node */
export function holdsSelection(node) {
  const { isCollapsed = true, anchorNode = null, focusNode = null } = getSelection() ?? {};
  return !isCollapsed && (node.contains(anchorNode) || node.contains(focusNode));
}

/**
 * Changes only what differs, so that focus stays. A text at either end of a selection waits until that is gone.
 * @param {Element} element @param {Child[]} children
 */
export function update(element, ...children) {
  /** @param {Node} old */
  const beforeNodeMorphed = (old) => !(old instanceof Text && holdsSelection(old.parentNode ?? old));
  const { childNodes } = html("div", {}, ...children);
  Idiomorph.morph(element, [...childNodes], { morphStyle: "innerHTML", callbacks: { beforeNodeMorphed } });
}

/** A narrow window shows each cell under its heading. @param {string[]} headings @param {Child[]} cells */
export function row(headings, cells, /** @type {Attributes} */ attributes = {}) {
  return html("tr", attributes, ...cells.map((cell, index) => html("td", { "data-heading": headings[index] }, cell)));
}

/** @param {string[]} headings @param {(Child[] | HTMLTableRowElement)[]} rows */
export function table(headings, rows) {
  const head = html("tr", {}, ...headings.map((heading) => html("th", { scope: "col" }, heading)));
  const body = rows.map((cells) => (Array.isArray(cells) ? row(headings, cells) : cells));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ...body));
}

/** @param {string} id @param {string[]} names @param {string} chosen */
export function choice(id, names, chosen) {
  const select = html("select", { id }, ...names.map((name) => html("option", {}, name)));
  select.value = chosen;
  return select;
}

/** @param {string} text @param {HTMLElement} control */
export function labelled(text, control) {
  return html("span", { class: "field" }, html("label", { for: control.id }, text), control);
}

/** @param {() => void} submit @param {Child[]} children */
export function form(submit, ...children) {
  const element = html("form", {}, ...children);
  element.onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return element;
}
