// What building and unit testing share. Both run in the project's folder.

import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const sdk = fileURLToPath(new URL("..", import.meta.url));
export const scratch = join(".trimtab", "build");

/**
 * @param {string} message
 * @returns {never}
 */
export function stop(message) {
  console.error(message);
  process.exit(1);
}

/**
 * Runs a program from the PATH, and ends this one too if it fails.
 * @param {string} program
 * @param {string[]} words
 * @returns {void}
 */
export function run(program, words) {
  const { error, status } = spawnSync(program, words, { stdio: "inherit" });
  if (error) stop(`cannot start ${program} (${error.message}); see \`trimtab doctor\``);
  if (status !== 0) process.exit(status ?? 1);
}

/**
 * @param {string[]} words
 * @returns {void}
 */
export function bundle(words) {
  run("esbuild", [
    "--bundle",
    "--format=esm",
    "--target=es2023",
    "--sourcemap",
    "--sources-content=false",
    "--log-level=warning",
    `--alias:trimtab=${join(sdk, "src/index.ts")}`,
    `--alias:trimtab/testing=${join(sdk, "src/testing/index.ts")}`,
    ...words,
  ]);
}
