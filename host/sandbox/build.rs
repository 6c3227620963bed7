//! Finds wasmtime's exact version, which it does not export.

fn main() {
    let lock_file = "../../Cargo.lock";
    println!("cargo::rerun-if-changed={lock_file}");
    let lock = std::fs::read_to_string(lock_file).expect("the workspace has a lock file");
    let version = lock
        .lines()
        .skip_while(|line| *line != r#"name = "wasmtime""#)
        .find_map(|line| line.strip_prefix("version = "))
        .expect("the lock file lists wasmtime");
    println!("cargo::rustc-env=WASMTIME_VERSION={}", version.trim_matches('"'));
}
