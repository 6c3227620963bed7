//! The built-ins as their sources build today, rather than as they were committed.

use crate::support::{Scratch, run};

#[test]
#[ignore = "needs Rust's wasm32 target"]
fn each_passes_its_scenarios_and_the_probe_when_built_from_source() {
    let folder = std::env::var("TRIMTAB_E2E_REBUILT").expect("run `cargo xtask e2e built_ins`");
    let findings = Scratch::new();
    for name in trimtab_sandbox::builtin::names() {
        let rebuilt = format!("{folder}/{name}.wasm");
        run(&["test", &format!("example-policies/{name}"), "--policy", &rebuilt]).exits(0);
        run(&["check", &rebuilt, "--probe", "--out", &findings.path("")]).exits(0);
    }
}
