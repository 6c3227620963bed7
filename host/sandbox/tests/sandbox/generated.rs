//! Whatever code a guest has, the host survives it, keeps it within its limits, and repeats it.

use std::collections::BTreeSet;

use arbitrary::Unstructured;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_core::{Bytes, Limits};
use trimtab_sandbox::WIT;

use crate::rig::{PATIENT, REALLOC, SANDBOX, call, component};

const LIMITS: Limits = Limits { fuel: 1_000_000, memory: Bytes::mib(4), ..PATIENT };

const IMPORTS: &str = r#"(module
    (import "trimtab:policy/runtime@1.0.0" "log" (func (param i32 i32)))
    (import "trimtab:policy/runtime@1.0.0" "abort" (func (param i32 i32)))
    (import "trimtab:policy/runtime@1.0.0" "seed" (func (result i64)))
    (import "trimtab:policy/query@1.0.0" "history" (func (param i32 i32 i64 i32)))
    (import "trimtab:policy/query@1.0.0" "replicas" (func (param i32 i32 i32)))
    (import "trimtab:policy/query@1.0.0" "pending" (func (param i32))))"#;
const EXPORTS: &str = r#"(module (func (export "generated") (result i32) unreachable))"#;

/// Generated code, inside just enough of a policy that the host gets to run it.
fn guest(seed: u64) -> Vec<u8> {
    let config = wasm_smith::Config {
        available_imports: Some(wat::parse_str(IMPORTS).unwrap()),
        exports: Some(wat::parse_str(EXPORTS).unwrap()),
        min_memories: 1,
        max_memory32_bytes: 5 << 20,
        max_table_elements: 1000,
        max_funcs: 10,
        max_instructions: 400,
        // Most generated code traps at once, so half of the guests are kept from that.
        disallow_traps: seed.is_multiple_of(2),
        exceptions_enabled: false,
        gc_enabled: false,
        memory64_enabled: false,
        reference_types_enabled: false,
        threads_enabled: false,
        ..wasm_smith::Config::default()
    };
    let mut entropy = vec![0; 8 << 10];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut entropy);
    let module = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy)).unwrap();
    let text = wasmprinter::print_bytes(module.to_bytes()).unwrap();
    let (_, rest) = text.split_once(r#"(export "generated" (func "#).unwrap();
    let (generated, _) = rest.split_once(')').unwrap();
    // The decision is wherever the code says, or whatever it left at a fixed place.
    let result = if seed.is_multiple_of(3) { "" } else { "drop (i32.const 64)" };
    let open = text.trim_end().strip_suffix(')').unwrap();
    let policy = format!(
        r#"{open} (export "memory" (memory 0)) {REALLOC}
        (func (export "decide") (param i64 i32 i32 i32 i32 i32 i32 i32) (result i32)
            (call {generated}) {result}))"#
    );
    component(&policy, WIT)
}

#[test]
fn generated_guests_are_contained_and_repeatable() {
    let effort = std::env::var("TRIMTAB_FUZZ_EFFORT").map_or(1, |it| it.parse().unwrap());
    let mut outcomes = BTreeSet::new();
    for seed in 0..150 * effort {
        let policy = SANDBOX.admit("generated", &guest(seed));
        let policy = policy.unwrap_or_else(|refusal| panic!("seed {seed}: {refusal}"));
        let [first, second] = [(); 2].map(|()| call(policy.clone(), "{}", LIMITS, seed));
        // Not `==`, to which NaN differs from itself.
        assert_eq!(format!("{first:?}"), format!("{second:?}"), "seed {seed}");
        let within = first.usage.memory_bytes <= LIMITS.memory.0
            && first.log.text.len() <= LIMITS.log.as_usize();
        assert!(within, "seed {seed}: {first:?}");
        outcomes.insert(first.fault.map_or("sound", |fault| fault.kind.as_str()));
    }
    assert!(outcomes.len() >= 4 && outcomes.contains("sound"), "too few got far: {outcomes:?}");
}
