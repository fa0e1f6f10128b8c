// Reads answers that hold rows. JSON.parse would round their numbers and reorder their members.

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]/g;

/** Parses JSON, but leaves each `key` and `value` as the text that it has there. @param {string} json */
export function parseRows(json) {
  let [quoted, copied, previous] = ["", 0, ""];
  /** How deep the scan is within a key or value, or -1 outside of one. */
  let depth = -1;
  for (const { 0: token, index } of json.matchAll(TOKENS)) {
    if (depth < 0 && token === ":" && (previous === '"key"' || previous === '"value"')) {
      quoted += json.slice(copied, index + 1);
      [copied, depth] = [index + 1, 0];
    } else if (depth === 0 && (token === "," || token === "}")) {
      quoted += JSON.stringify(json.slice(copied, index).trim());
      [copied, depth] = [index, -1];
    } else if (depth >= 0) {
      depth += Number(token === "{" || token === "[") - Number(token === "}" || token === "]");
    }
    previous = token;
  }
  return JSON.parse(quoted + json.slice(copied));
}
