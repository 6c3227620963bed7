// Runs every `*.test.ts` and `*.test.js` below this folder with Node's test runner.
// Arguments go to Node, such as `--test-name-pattern=cooldown`.

import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { bundle, run, scratch, stop } from "./shared.mjs";

const TEST = /\.test\.m?[jt]s$/;

/**
 * @param {string} folder
 * @returns {string[]}
 */
function testsIn(folder) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    if (entry.name.startsWith(".") || entry.name === "node_modules") return [];
    if (entry.isDirectory()) return testsIn(`${folder}/${entry.name}`);
    return TEST.test(entry.name) ? [`${folder}/${entry.name}`] : [];
  });
}

const tests = testsIn(".");
if (tests.length === 0) stop("there is no *.test.ts or *.test.js here");
const out = join(scratch, "tests");
rmSync(out, { recursive: true, force: true });
bundle([...tests, "--platform=node", "--outbase=.", `--outdir=${out}`, "--out-extension:.js=.mjs"]);
const bundles = tests.map((test) => join(out, test.replace(TEST, ".test.mjs")));
// As in the sandbox.
process.env.TZ = "UTC";
run(process.execPath, ["--enable-source-maps", "--test", ...process.argv.slice(2), ...bundles]);
