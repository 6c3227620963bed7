//! A module a subcommand, each with its `Args` and a `run`.

use std::process::ExitCode;

use crate::client;

macro_rules! commands {
    ($($(#[$meta:meta])* $case:ident($module:ident),)+) => {
        #[derive(clap::Subcommand)]
        pub enum Command { $($(#[$meta])* $case($module::Args),)+ }

        impl Command {
            pub fn run(self) -> anyhow::Result<ExitCode> {
                match self { $(Self::$case(args) => $module::run(args),)+ }
            }
        }
    };
}

mod agreement;
mod backup;
mod build;
mod check;
mod compare;
mod completions;
mod decisions;
mod demo;
mod doctor;
mod eval;
mod export;
mod history;
mod import;
mod new;
mod profile;
mod publish;
mod replay;
mod restore;
mod schema;
mod serve;
mod simulate;
mod test;
mod tune;
mod validate;
mod wit;

// `crate::help` puts them under headings.
commands! {
    /// Watch the controller scale a simulated fleet, with no set-up
    Demo(demo),
    /// Run the controller
    Serve(serve),
    /// Turn an HPA, or KServe's, Knative's, KEDA's or Ray Serve's settings, into a config
    Import(import),
    /// Report how scalers in a dry run agreed with the autoscalers beside them
    Agreement(agreement),
    /// Turn scalers that run the `hpa` policy back into HPAs
    Export(export),
    /// Copy the journal and the registry into a file, while the controller runs
    Backup(backup),
    /// Make a new data folder or database from a backup
    Restore(restore),
    #[command(flatten)]
    Client(client),
    /// Show every change of a scaler's counts
    History(history),
    /// Show a scaler's retained decisions
    Decisions(decisions),
    /// Start a policy in a new folder
    New(new),
    /// Build a policy's folder into policy.wasm
    Build(build),
    /// List the tools that each language needs, and how to install them
    Doctor(doctor),
    /// Check that a policy fits the contract
    Check(check),
    /// Run a policy once on a context, and show its verdicts
    Eval(eval),
    /// Run scenarios: timelines with what you expect of a policy
    Test(test),
    /// Show where a call's fuel goes, by host query and by function
    Profile(profile),
    /// Put a policy in an OCI registry
    Publish(publish),
    /// Check Scaler manifests, and their policies' settings
    Validate(validate),
    /// Print the JSON Schema of a file format
    Schema(schema),
    /// Print the contract between the controller and a policy
    Wit(wit),
    /// Print a script that completes commands and flags in your shell
    Completions(completions),
    /// Run a policy against a trace of load, and score it
    Simulate(simulate),
    /// Run several policies or settings against one trace, side by side
    Compare(compare),
    /// Search a policy's settings for the lowest cost that meets an objective
    Tune(tune),
    /// Run recorded decisions again: to verify them, try another policy, or make a scenario
    Replay(replay),
}
