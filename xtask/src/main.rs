//! Development tasks: `cargo xtask --help`.

mod bench;
#[cfg(test)]
mod contract;
mod dist;
mod e2e;
mod go;
mod image;
mod kubernetes;
mod lint;
mod oracle;
mod policies;
mod profiles;
mod quality;
mod soak;
mod tools;
mod typescript;

use std::path::Path;

use clap::Parser;

/// Trimtab's development tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure the release build.
    Bench(bench::Args),
    /// Print a policy's answers to a recording of a real autoscaler.
    Oracle(oracle::Args),
    /// Build the release archive, and try it.
    Dist,
    /// Build the container image, as an OCI archive.
    Image(image::Args),
    /// Run the checks that are too long for CI.
    Soak(soak::Args),
    /// Regenerate the Go SDK's record layouts from the contract.
    GoBindings,
    /// Run the end-to-end suites, installing what they need.
    E2e(e2e::Args),
    /// Run each language's formatter and linter, installing what they need.
    Lint(lint::Args),
    /// Build the Rust policies into the committed policy.wasm files.
    Policies(policies::Args),
    /// Fit the simulator's profiles of LLM servers to measured timings.
    Profiles(profiles::Args),
    /// Score `forecast` and `inference` against tuned baselines on traces of load.
    Quality(quality::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(args) => bench::run(&args),
        Task::Oracle(args) => oracle::run(&args),
        Task::Dist => dist::run(),
        Task::Image(args) => image::run(args),
        Task::Soak(args) => soak::run(&args),
        Task::GoBindings => go::write_bindings(),
        Task::E2e(args) => e2e::run(&args),
        Task::Lint(args) => lint::run(&args),
        Task::Policies(args) => policies::run(&args),
        Task::Profiles(args) => profiles::run(&args),
        Task::Quality(args) => quality::run(&args),
    }
}

/// The top of the checkout.
fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is a folder of the checkout")
}
