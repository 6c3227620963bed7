//! Every policy that fitted a released contract fits today's.

use std::fs;

use anyhow::Result;
use wit_parser::Resolve;

fn check(released: &str, current: &str) -> Result<()> {
    let mut resolve = Resolve::new();
    // Two packages cannot have one version, and the check ignores it.
    let (head, rest) = released.split_once("package trimtab:policy@").expect("a package");
    let (_, rest) = rest.split_once(';').expect("a version");
    let old = resolve.push_str("old.wit", &format!("{head}package trimtab:policy@0.0.1;{rest}"))?;
    let new = resolve.push_str("new.wit", current)?;
    for (name, world) in &resolve.packages[old].worlds {
        let successor = resolve.select_world(&[new], Some(name))?;
        wit_component::semver_check(resolve.clone(), *world, successor)?;
    }
    Ok(())
}

#[test]
fn the_contract_has_only_grown() -> Result<()> {
    let releases = fs::read_dir(crate::root().join("tests/released"))?;
    let mut checked = 0;
    for folder in releases.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()) {
        check(&fs::read_to_string(folder.join("policy.wit"))?, trimtab_sandbox::WIT)?;
        checked += 1;
    }
    assert!(checked > 0);
    Ok(())
}

#[test]
fn only_a_new_import_is_no_break() {
    let wit = trimtab_sandbox::WIT;
    let seed = "seed: func() -> u64;";
    for (old, new, fits) in [
        (seed, "seed: func() -> u64; zone: func() -> string;", true),
        (seed, "", false),
        (seed, "seed: func() -> u32;", false),
        ("tick-ms: u32,", "tick-ms: u32, zone: option<string>,", false),
        ("spread: bool,", "", false),
        ("import query;", "import query; export warm-up: func();", false),
    ] {
        assert!(wit.contains(old));
        assert_eq!(check(wit, &wit.replace(old, new)).is_ok(), fits, "{old} to {new}");
    }
}
