// Joins the author's code, its packages and the SDK into one module.

/** @import { Places } from "../src/explain.js" */
import { createRequire, isBuiltin } from "node:module";
import { fileURLToPath } from "node:url";
import { decode } from "@jridgewell/sourcemap-codec";
import * as esbuild from "esbuild";

/** src/explain.js finds it in stack traces by this name. */
export const BUNDLE = "plugin.bundle.js";
const WIT_IMPORTS = ["weir:plugin/host@1.0.0", "weir:plugin/state@1.0.0"];
const OURS = "weir-sdk";

/** @param {string} file */
const sdk = (file) => fileURLToPath(new URL(`../src/${file}`, import.meta.url));

/** @param {string} entry */
const root = (entry) => `
  import ${JSON.stringify(sdk("globals.js"))};
  import { createPlugin } from ${JSON.stringify(sdk("plugin.js"))};
  import { fetch, report } from "${WIT_IMPORTS[0]}";
  import { get, scan } from "${WIT_IMPORTS[1]}";
  import * as functions from ${JSON.stringify(entry)};
  export const { setup, stateless, aggregator, processor } = createPlugin(functions, { fetch, report, get, scan });`;

/**
 * A module of Node's whose exports throw when called, since packages import many that they never use.
 * @param {string} name
 */
function refusingModule(name) {
  const members = Object.keys(createRequire(import.meta.url)(name));
  const message = `\`${name}\` is not available: a plugin has no files or sockets, and none of Node's modules`;
  return `
    const refuse = new Proxy(function () { throw new Error(${JSON.stringify(message)}); }, {
      get: (target, member) => (typeof member === "symbol" || member in target ? target[member] : refuse),
    });
    for (const member of ${JSON.stringify(members)}) exports[member] = refuse;`;
}

/** @type {esbuild.Plugin} */
const resolver = {
  name: "weir",
  setup(build) {
    // Always this weir's SDK, whatever copy the package has for its editor and tests.
    build.onResolve({ filter: /^weir-sdk$/ }, () => ({ path: sdk("index.js") }));
    build.onResolve({ filter: /^[a-z]/ }, async ({ path, kind, resolveDir, importer, pluginData }) => {
      if (!isBuiltin(path) || pluginData === OURS) return undefined;
      // A package such as `buffer` may stand in for Node's module.
      const installed = await build.resolve(path.replace(/^node:/, ""), {
        kind,
        resolveDir,
        importer,
        pluginData: OURS,
      });
      return installed.errors.length === 0 && installed.namespace === "file" && installed.path.includes("node_modules")
        ? { path: installed.path }
        : { path, namespace: OURS };
    });
    build.onLoad({ filter: /./, namespace: OURS }, ({ path }) => ({ contents: refusingModule(path) }));
  },
};

/** @param {{ sources: string[], mappings: string }} map @param {(source: string) => boolean} isWanted */
function findPlaces({ sources, mappings }, isWanted) {
  const wanted = sources.map(isWanted);
  /** @type {Places} */
  const places = {};
  decode(mappings).forEach((segments, line) => {
    /** @type {Places[string]} */
    const starts = [];
    for (const [column, source, sourceLine = 0] of segments) {
      const place = source !== undefined && wanted[source] ? `${sources[source]}:${sourceLine + 1}` : null;
      if (place !== (starts.at(-1)?.[1] ?? null)) starts.push([column, place]);
    }
    if (starts.length > 0) places[line + 1] = starts;
  });
  return places;
}

/** @param {string} source */
const isAuthors = (source) => !/(^|\/)(node_modules|\.weir)\/|^weir-sdk:/.test(source);

/**
 * The same sources give the same code, wherever they are.
 * @param {string} directory @param {string} entry
 * @returns {Promise<{ code: string, places: Places }>}
 */
export async function bundle(directory, entry) {
  const built = await esbuild
    .build({
      stdin: { contents: root(entry), resolveDir: directory, sourcefile: ".weir/root.js" },
      absWorkingDir: directory,
      outfile: BUNDLE,
      bundle: true,
      write: false,
      format: "esm",
      platform: "browser",
      target: "es2024",
      external: WIT_IMPORTS,
      define: { "process.env.NODE_ENV": '"production"' },
      // This also drops the comments that name each file's path.
      minifyWhitespace: true,
      lineLimit: 200,
      sourcemap: "external",
      sourcesContent: false,
      logLevel: "warning",
      plugins: [resolver],
    })
    .catch((error) => {
      // esbuild has printed these, with their source lines.
      throw error.errors ? new Error("cannot bundle the plugin") : error;
    });
  const text = (/** @type {string} */ end) => built.outputFiles.find(({ path }) => path.endsWith(end))?.text ?? "";
  const places = findPlaces(JSON.parse(text(".map")), isAuthors);
  // At the end, so that it moves no line.
  return { code: `${text(".js")}\nglobalThis.weirPlaces = ${JSON.stringify(places)};\n`, places };
}
