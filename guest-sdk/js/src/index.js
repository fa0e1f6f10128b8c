// What a plugin imports. types/index.d.ts documents it.

/** @import * as api from "../types/index.js" */
import { checkFunction, checkNames, defineFunction, defineParts, valueTraits } from "./definition.js";

export { parseJson, stringifyJson } from "./json.js";
export { count, gauge, observe } from "./report.js";

/** @param {string} kind @returns {typeof api.filter} */
const ofOneValue =
  (kind) =>
  (run, options = {}) => {
    checkNames(options, ["nulls"], `a ${kind}`);
    return defineFunction(kind, run, valueTraits(options));
  };

export const filter = ofOneValue("filter");
export const mapValues = ofOneValue("map-values");
export const map = ofOneValue("map");
export const flatMap = ofOneValue("flat-map");
export const branch = ofOneValue("branch");
export const key = ofOneValue("key");
export const timestamp = ofOneValue("timestamp");

/** @type {typeof api.partitioner} */
export const partitioner = (run) => defineFunction("partitioner", run, []);

/** @type {typeof api.settings} */
export const settings = (check) => defineFunction("settings", check, []);

const JOINER_TRAITS = new Map([
  [undefined, ["needs-value", "needs-right"]],
  ["left", ["needs-right"]],
  ["right", ["needs-value"]],
  ["both", []],
]);

/** @type {typeof api.joiner} */
export const joiner = (run, options = {}) => {
  checkNames(options, ["nulls"], "a joiner");
  const traits = JOINER_TRAITS.get(options.nulls);
  if (!traits) throw new TypeError('a joiner\'s `nulls` must be "left", "right" or "both"');
  return defineFunction("joiner", run, traits);
};

const FOLD_PARTS = ["subtract", "merge", "finish", "migrate"];

/** @type {typeof api.aggregator} */
export const aggregator = (parts) =>
  defineParts("aggregator", parts, { required: ["initial", "add"], optional: FOLD_PARTS });

/** @type {typeof api.reducer} */
export const reducer = (given) => {
  const parts = typeof given === "function" ? { add: given } : given;
  return defineParts("reducer", { merge: parts.add, ...parts }, { required: ["add"], optional: FOLD_PARTS });
};

/** @type {typeof api.processor} */
export const processor = (given) => {
  const parts = typeof given === "function" ? { process: given } : given;
  for (const [name, schedule] of Object.entries(parts.schedules ?? {})) {
    checkNames(schedule, ["every", "wallClock", "run"], `the schedule \`${name}\``);
    checkFunction(`\`run\` of the schedule \`${name}\``, schedule.run);
  }
  const names = { required: ["process"], optional: ["timer", "migrate"], other: ["schedules"] };
  return defineParts("processor", parts, names);
};
