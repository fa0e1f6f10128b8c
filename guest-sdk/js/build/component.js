// Wraps a bundle and a JavaScript engine in a component. That is slow and not reproducible, so
// components are kept by the digest of their bundles.

/** @import { Places } from "../src/explain.js" */
import { createHash } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import v8 from "node:v8";
import { locate } from "../src/explain.js";
import { BUNDLE } from "./bundle.js";

const WIT = fileURLToPath(new URL("../../../wit", import.meta.url));
const KEPT_COMPONENTS = 16;

/** @param {{ code: string, places: Places }} bundle @param {string} cache @param {string} output */
export async function makeComponent({ code, places }, cache, output) {
  const inputs = [fileURLToPath(import.meta.url), path.join(WIT, "plugin.wit")].map((file) => fs.readFileSync(file));
  const digest = createHash("sha256").update(Buffer.concat(inputs)).update(code).digest("hex");
  const kept = path.join(cache, `${digest}.wasm`);
  if (fs.existsSync(kept)) {
    fs.utimesSync(kept, new Date(), new Date());
  } else {
    console.error("Making the component");
    const component = await compile(code, places);
    fs.mkdirSync(cache, { recursive: true });
    const partial = `${kept}.${process.pid}`;
    fs.writeFileSync(partial, component);
    fs.renameSync(partial, kept);
    prune(cache);
  }
  fs.copyFileSync(kept, output);
}

/** @param {string} code @param {Places} places */
async function compile(code, places) {
  // The tools are WebAssembly that runs once: optimizing it would triple the build's processor time.
  v8.setFlagsFromString("--liftoff-only");
  const { componentize } = await import("@bytecodealliance/componentize-js");
  // The engine's memory keeps this path, so it must say nothing of the author or the project.
  const scratch = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "weir-")));
  const before = process.cwd();
  const sourcePath = path.join(scratch, BUNDLE);
  fs.writeFileSync(sourcePath, code);
  // componentize-js lets the engine see the working directory if the source is inside it.
  process.chdir(scratch);
  try {
    const built = await componentize({
      sourcePath,
      witPath: WIT,
      worldName: "plugin",
      disableFeatures: ["http", "fetch-event"],
    });
    return built.component;
  } catch (error) {
    throw new Error(explainStart(error instanceof Error ? error.message : String(error), places), { cause: error });
  } finally {
    process.chdir(before);
    fs.rmSync(scratch, { recursive: true, force: true });
  }
}

/** The top level of each module runs during the build. @param {string} report @param {Places} places */
function explainStart(report, places) {
  const thrown = /^(?:\S+:\d+:\d+ )?(\w*Error: .*)$/m.exec(report);
  if (!thrown || !report.includes(BUNDLE)) return report;
  const place = locate(report, places);
  return `the plugin failed as it started${place ? `, at ${place}` : ""}: ${thrown[1]}`;
}

/** @param {string} cache */
function prune(cache) {
  const used = (/** @type {string} */ file) => fs.statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const files = fs.readdirSync(cache).map((name) => path.join(cache, name));
  for (const file of files.sort((a, b) => used(b) - used(a)).slice(KEPT_COMPONENTS)) fs.rmSync(file, { force: true });
}
