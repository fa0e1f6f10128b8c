import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  js.configs.recommended,
  ...typescript.configs.recommended,
  {
    languageOptions: { globals: globals["shared-node-browser"] },
    rules: { eqeqeq: "error" },
  },
  { files: ["**/build/*.js", "**/test/*.js", "**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["**/console/*.js"], languageOptions: { globals: globals.browser } },
];
