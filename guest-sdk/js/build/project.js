// The author's package: its entry point and its dependencies.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

/** @typedef {{ main?: string, dependencies?: Record<string, string> }} Manifest */

const ENTRIES = ["src/index.ts", "src/index.js", "index.ts", "index.js"];
const OTHER_LOCK_FILES = ["pnpm-lock.yaml", "yarn.lock", "bun.lock"];

/** @param {string} directory @returns {Manifest} */
export const readManifest = (directory) => JSON.parse(fs.readFileSync(path.join(directory, "package.json"), "utf8"));

/** @param {string} directory @param {Manifest} manifest */
export function findEntry(directory, { main }) {
  const candidates = main ? [main] : ENTRIES;
  const entry = candidates.map((file) => path.join(directory, file)).find((file) => fs.existsSync(file));
  if (!entry)
    throw new Error(`there is no ${candidates.join(" or ")}; name the plugin's source as "main" in package.json`);
  return entry;
}

/**
 * Runs npm if a dependency is missing, or the package has changed. It leaves the lock file as it is.
 * @param {string} directory @param {Manifest} manifest
 */
export function installPackages(directory, { dependencies = {} }) {
  const changed = (/** @type {string} */ file) =>
    fs.statSync(path.join(directory, file), { throwIfNoEntry: false })?.mtimeMs;
  if (OTHER_LOCK_FILES.some(changed)) return;

  const { resolve } = createRequire(path.join(directory, "package.json"));
  const isInstalled = (/** @type {string} */ name) =>
    resolve.paths(`${name}/`)?.some((modules) => fs.existsSync(path.join(modules, name)));
  const isStale =
    Math.max(changed("package.json") ?? 0, changed("package-lock.json") ?? 0) >
    (changed("node_modules/.package-lock.json") ?? Infinity);
  if (!isStale && Object.keys(dependencies).every(isInstalled)) return;

  const command = ["install", "--no-save", "--no-audit", "--no-fund", "--loglevel=error"];
  const { status } = spawnSync("npm", command, { cwd: directory, stdio: ["ignore", "ignore", "inherit"] });
  if (status !== 0) throw new Error("`npm install` failed");
}
