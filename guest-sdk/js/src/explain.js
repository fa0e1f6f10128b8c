// Turns what a function threw into a message with the author's file and line.

import { shorten } from "./report.js";

/**
 * For each line of the bundle that has the author's code: the columns where a source line starts,
 * each with its `FILE:LINE`, or null where the code is not the author's. The build makes it.
 * @typedef {Record<string, [number, string | null][]>} Places
 */

const FRAME = /plugin\.bundle\.js:(\d+):(\d+)$/gm;

/** The innermost of the author's frames. @param {string} stack @param {Places} places */
export function locate(stack, places) {
  for (const [, line, column] of stack.matchAll(FRAME)) {
    const place = places[line]?.findLast(([start]) => start < Number(column))?.[1];
    if (place) return place;
  }
  return undefined;
}

/** @param {unknown} thrown @returns {string} */
export function explain(thrown) {
  try {
    if (!(thrown instanceof Error)) {
      return shorten(typeof thrown === "object" ? JSON.stringify(thrown) : String(thrown));
    }
    const place = locate(thrown.stack ?? "", Reflect.get(globalThis, "weirPlaces") ?? {});
    const cause = thrown.cause === undefined ? "" : `: ${explain(thrown.cause)}`;
    const message = thrown.message + cause;
    if (place) return shorten(`${thrown.name} at ${place}: ${message}`);
    return shorten(message || thrown.name);
  } catch {
    return "threw something that cannot be shown";
  }
}
