use crate::support::{Ran, Scratch, in_repository, run, trimtab};

#[test]
fn a_built_in_is_admitted_and_lists_its_settings() {
    run(&["check", "ray-serve", "--json"]).exits(0).says("target_ongoing_requests");
    run(&["check", "example-policies/steps"]).exits(0).says("fits the contract");
}

#[test]
fn a_mistyped_name_gets_the_nearest() {
    run(&["check", "rayserve"]).exits(2).says("did you mean `ray-serve`");
}

#[test]
fn each_kind_of_wrong_file_is_refused_with_its_cause() {
    let scratch = Scratch::new();
    let whole = std::fs::read(in_repository("example-policies/steps/policy.wasm")).unwrap();
    for (content, cause) in [
        (b"def decide(): pass".to_vec(), "not WebAssembly"),
        (wat::parse_str("(module)").unwrap(), "core WebAssembly module"),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (wat::parse_str("(component)").unwrap(), "does not export the function `decide`"),
    ] {
        run(&["check", &scratch.write("policy.wasm", content)]).exits(1).says(cause);
    }
}

#[test]
fn compiling_is_limited_in_time_and_memory() {
    let scratch = Scratch::new();
    let check = |limit: &[&str]| {
        let mut command = trimtab();
        command.env("TRIMTAB_CACHE_DIR", scratch.path("cache"));
        Ran::of(command.args(["check", "ray-serve"]).args(limit))
    };
    check(&["--compile-time", "1ms"]).exits(1).says("took more than 1ms");
    check(&["--compile-memory", "4MiB"]).exits(1).says("more than 4 MiB of memory");
    check(&[]).exits(0);
}
