// `node main.js PLUGIN_DIRECTORY CACHE_DIRECTORY OUTPUT_FILE` builds a component. weir runs it.

import path from "node:path";
import { bundle } from "./bundle.js";
import { makeComponent } from "./component.js";
import { findEntry, installPackages, readManifest } from "./project.js";

const [directory, cache, output] = process.argv.slice(2).map((argument) => path.resolve(argument));

try {
  const manifest = readManifest(directory);
  const entry = findEntry(directory, manifest);
  installPackages(directory, manifest);
  await makeComponent(await bundle(directory, entry), cache, output);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
