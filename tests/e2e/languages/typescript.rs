//! TypeScript and JavaScript.

use std::fs;
use std::process::Command;

use serde_json::json;
use trimtab_core::Span;

use super::{Built, NewProject, required};
use crate::support::{Ran, in_repository};

const SOURCE: &str = "policy.ts";
const TRAPS: &str = "tests/policies/traps/typescript";
const LLM: &str = "example-policies/llm";

fn unit_tests_pass(folder: &str) {
    let mut node = Command::new("node");
    node.arg(in_repository("guest-sdk/javascript/tools/test.mjs"));
    Ran::of(node.current_dir(in_repository(folder))).exits(0);
}

#[test]
#[ignore = "needs Node, tsc, esbuild and componentize-qjs"]
fn a_new_project_works_and_its_mistakes_are_explained() {
    let project = NewProject::new("typescript").works("typescript");
    project.linking_changes_no_result();
    let wasm = project.read("policy.wasm");
    assert!(!String::from_utf8_lossy(&wasm).contains(&project.folder));

    project.edit("policy.test.ts", r#""cooling down""#, r#""warming up""#);
    project.shell("npm test").exits(1).says("warming up");

    let original = project.read(SOURCE);
    let line = project.edit(SOURCE, "export default", "const began = Date.now();\nexport default");
    project.fails_to_build(&format!("time inside decide\n    at <anonymous> ({SOURCE}:{line})"));
    project.write(SOURCE, original);
    project.edit(SOURCE, "state.peak = load", "state.peek = load");
    project.fails_to_build("Property 'peek' does not exist");
}

#[test]
#[ignore = "needs Node, tsc, esbuild and componentize-qjs"]
fn a_throw_in_a_package_is_traced_to_the_authors_line() {
    let project = NewProject::new("typescript");
    fs::create_dir_all(format!("{}/node_modules/shaky", project.folder)).unwrap();
    project.write("node_modules/shaky/package.json", "{}");
    project.write("node_modules/shaky/index.d.ts", "export function shake(): void;");
    // Packages may read the clock as they load.
    let package = "const at = Date.now(); exports.shake = () => { throw new Error(at); };";
    project.write("node_modules/shaky/index.js", package);
    project.edit(SOURCE, "import {", "import { shake } from \"shaky\";\r\nimport {");
    let line = project.edit(SOURCE, "return context.targets", "shake();\nreturn context.targets");

    let result = Built::of(&project.folder).eval(&json!({ "targets": [{ "name": "web" }] }));
    let expected = json!({ "kind": "panic", "message": format!("{SOURCE}:{line}: Error: 0") });
    assert_eq!(result["fault"], expected);
}

#[test]
#[ignore = "needs Node, tsc, esbuild and componentize-qjs"]
fn the_conformance_policy_conforms() {
    Built::of("tests/policies/conformance/typescript").conforms();
}

#[test]
#[ignore = "needs Node, tsc, esbuild and componentize-qjs"]
fn the_traps_of_quickjs_are_hidden() {
    let built = Built::of(TRAPS);
    built.passes(TRAPS);
    assert_eq!(built.required_metrics(&json!({}), &["web"]), None);

    let with_seed = |seed: u64| {
        let settings = json!({ "act": "random" });
        built.eval(&json!({ "seed": seed, "settings": settings, "targets": [{ "name": "web" }] }))
    };
    let first = with_seed(1);
    assert_eq!(first, with_seed(1));
    assert_ne!(first["verdicts"][0]["reason"], with_seed(2)["verdicts"][0]["reason"]);
}

#[test]
#[ignore = "needs Node, tsc, esbuild and componentize-qjs"]
fn the_llm_example_passes_its_tests() {
    let built = Built::of(LLM);
    built.passes(LLM).survives_probing(&["--metric", "kv_cache", "--metric", "queue"]);
    built.simulates_and_tunes(LLM, &[], "kv_cache_goal=0.2..0.9");
    let declared = built.required_metrics(&json!({ "queue_metric": "waiting" }), &["model"]);
    let expected = ["kv_cache", "waiting"].map(|name| required("model", name, Span::ZERO));
    assert_eq!(declared, Some(expected.into()));
    unit_tests_pass(LLM);
}

#[test]
#[ignore = "needs Node and esbuild"]
fn the_sdk_passes_its_unit_tests() {
    unit_tests_pass("guest-sdk/javascript");
}
