// The WIT's exports, for the functions that a module exports.

/** @import * as wit from "../types/wit.js" */
/** @import { Definition } from "./definition.js" */
import * as aggregator from "./aggregator.js";
import { Binding } from "./binding.js";
import { EMPTY } from "./column.js";
import { Call } from "./context.js";
import { definitionOf } from "./definition.js";
import { explain } from "./explain.js";
import { parseJson } from "./json.js";
import { runEvents } from "./processor/run.js";
import { describeSchedules } from "./processor/schedules.js";
import { connect, send } from "./report.js";
import * as stateless from "./stateless.js";

const SDK = "js 0.2.0";

/** @param {Record<string, unknown>} module */
function findDefinitions(module) {
  /** @type {Map<string, Definition>} */
  const definitions = new Map();
  let checkSettings = (/** @type {unknown} */ settings) => settings;
  for (const [name, exported] of Object.entries(module)) {
    const definition = definitionOf(exported);
    if (definition?.kind === "settings") checkSettings = definition.code;
    else if (definition) definitions.set(name, definition);
  }
  if (definitions.size === 0) {
    throw new Error("the plugin exports no function; export one such as `weir.filter((value) => ...)`");
  }
  return { definitions, checkSettings };
}

/** @param {string} json @param {(settings: unknown) => unknown} check */
function readSettings(json, check) {
  const settings = parseJson(json) ?? {};
  try {
    return check(settings) ?? settings;
  } catch (error) {
    throw new Error("the plugin's settings are wrong", { cause: error });
  }
}

/**
 * @param {Record<string, unknown>} module
 * @param {wit.Host & { report: wit.Report }} host
 */
export function createPlugin(module, host) {
  const { definitions, checkSettings } = findDefinitions(module);
  /** @type {Binding[]} */
  const bindings = [];

  const describe = () => ({
    sdk: SDK,
    definitions: [...definitions].map(([name, { kind, traits, version }]) => ({
      name,
      kind,
      traits,
      stateVersion: version,
    })),
  });

  /** @param {string} name @param {string} settingsJson @param {string} node */
  function bind(name, settingsJson, node) {
    connect(host.report);
    try {
      const definition = definitions.get(name);
      if (!definition) throw new Error(`the plugin has no function \`${name}\``);
      const settings = readSettings(settingsJson, checkSettings);
      const schedules = describeSchedules(definition.code, settings);
      const handle = bindings.push(new Binding(definition, settings, JSON.parse(node))) - 1;
      return { tag: "ok", val: { handle, schedules } };
    } catch (error) {
      return { tag: "err", val: explain(error) };
    } finally {
      send();
    }
  }

  /**
   * @template {unknown[]} Rest @template Result
   * @param {(call: Call, ...rest: Rest) => Result} run
   * @returns {(handle: number, batch: wit.Batch, ...rest: Rest) => Result}
   */
  const overBatch =
    (run) =>
    (handle, batch, ...rest) => {
      try {
        return run(new Call(host, bindings[handle], batch), ...rest);
      } finally {
        send();
      }
    };

  return {
    setup: { describe, bind },
    stateless: {
      filter: overBatch(stateless.filter),
      mapValues: overBatch(stateless.mapValues),
      flatMap: overBatch(stateless.flatMap),
      branch: overBatch(stateless.branch),
      selectKey: overBatch(stateless.selectKey),
      selectTimestamp: overBatch(stateless.selectTimestamp),
      selectPartition: overBatch(stateless.selectPartition),
      join: overBatch(stateless.join),
    },
    aggregator: {
      /** @param {wit.Batch} batch @param {wit.Column} slots @param {wit.Plan} plan */
      fold(batch, slots, plan) {
        if (plan.handles.length === 0) return { states: EMPTY, results: EMPTY, emptied: new Uint32Array() };
        return overBatch(aggregator.fold)(plan.handles[0], batch, bindings, slots, plan);
      },
      /** @param {number} handle @param {number} version @param {wit.Column} keys @param {wit.Column} values */
      migrate: (handle, version, keys, values) =>
        overBatch(aggregator.migrate)(handle, { keys, values, timestamps: new BigInt64Array() }, version),
    },
    processor: {
      /** @param {number} handle @param {wit.Events} events */
      process: (handle, events) => overBatch(runEvents)(handle, events.rows, events),
    },
  };
}
