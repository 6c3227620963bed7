//! The commands that talk to a running controller.

mod access;
mod connection;
mod definition;
mod events;
mod http;
mod metrics;
mod overrides;
mod policies;
pub mod records;
mod rollouts;
mod scalers;
mod shadow;
mod status;
pub mod text;

use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
pub use connection::Connection;
use connection::HEADING;
use http::Call;
pub use http::{Client, found, parse};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trimtab_core::spec::require_plain_name;

use crate::journal::DataDir;
use crate::output::{self, say};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Show the controller, and each scaler's counts, health and reason
    Status(status::Status),
    /// Say in plain words why a scaler's counts are what they are
    Explain(status::Explain),
    /// Show the attempts to change a scaler's counts on its platform
    Operations(records::Operations),
    /// Follow scale events, faults and changes as they happen
    #[command(alias = "watch")]
    Events(events::Events),
    /// Push a metric's value, or read metrics
    #[command(subcommand, alias = "metric")]
    Metrics(metrics::Command),
    /// List, show, create, change and delete scalers
    #[command(subcommand, alias = "scalers")]
    Scaler(scalers::Command),
    /// Stop a scaler from changing anything
    Pause(overrides::Pause),
    /// Let a paused scaler go on
    #[command(alias = "unpause")]
    Resume(overrides::Resume),
    /// Hold a target at a count, for a while
    Pin(overrides::Pin),
    /// Hand a pinned count back to the policy
    Unpin(overrides::Unpin),
    /// Upload a version of a policy
    Push(policies::Push),
    /// List the controller's policies
    #[command(alias = "ls")]
    List(policies::List),
    /// Show a policy's versions, or one of them
    Show(policies::Show),
    /// Download a version of a policy
    Pull(policies::Pull),
    /// Delete a version of a policy, or all of them
    Delete(policies::Delete),
    /// Try a policy beside the live one, changing nothing
    #[command(subcommand)]
    Shadow(shadow::Command),
    /// Make the shadow, or another policy, the live one
    Promote(rollouts::Promote),
    /// Change some of the live policy's settings, as a promotion
    Set(rollouts::Set),
    /// Return to the policy from before the last promotion
    Rollback(rollouts::Rollback),
    /// Show a scaler's shadows, promotions and rollbacks
    Rollouts(rollouts::Rollouts),
    /// Create, list and revoke tokens
    #[command(subcommand, alias = "tokens")]
    Token(access::Command),
    /// Show the name, role and reach of your token
    Whoami(access::Whoami),
    /// Show who changed what
    Audit(access::Audit),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args {
        Args::Status(command) => command.run(),
        Args::Explain(command) => command.run(),
        Args::Operations(command) => command.run(),
        Args::Events(command) => command.run(),
        Args::Metrics(command) => command.run(),
        Args::Scaler(command) => command.run(),
        Args::Pause(command) => command.run(),
        Args::Resume(command) => command.run(),
        Args::Pin(command) => command.run(),
        Args::Unpin(command) => command.run(),
        Args::Push(command) => command.run(),
        Args::List(command) => command.run(),
        Args::Show(command) => command.run(),
        Args::Pull(command) => command.run(),
        Args::Delete(command) => command.run(),
        Args::Shadow(command) => command.run(),
        Args::Promote(command) => command.run(),
        Args::Set(command) => command.run(),
        Args::Rollback(command) => command.run(),
        Args::Rollouts(command) => command.run(),
        Args::Token(command) => command.run(),
        Args::Whoami(command) => command.run(),
        Args::Audit(command) => command.run(),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// The `limit` of a list that is read to its end.
pub const ALL: u32 = 1_000_000;

// What every one of these commands takes.
#[derive(clap::Args)]
pub struct Remote {
    /// Print JSON: one object, or for a list one a line
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten, next_help_heading = HEADING)]
    folder: DataDir,
}

impl Remote {
    pub fn open(&self) -> anyhow::Result<Client> {
        self.connection.open(&self.folder.data_dir)
    }

    /// The JSON is the controller's own, so keys that this version does not know are kept.
    fn print<T: DeserializeOwned>(
        &self,
        reply: Value,
        show: impl FnOnce(T) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if self.json { output::json(&reply) } else { show(parse(&reply)?) }
    }

    /// `rows` gives the lines of the table that one item takes.
    fn print_list<T: DeserializeOwned, const N: usize, R: IntoIterator<Item = [String; N]>>(
        &self,
        items: &[Value],
        heads: [&str; N],
        rows: impl FnMut(T) -> R,
    ) -> anyhow::Result<()> {
        if self.json {
            return items.iter().try_for_each(output::json_line);
        }
        let items = items.iter().map(parse).collect::<anyhow::Result<Vec<T>>>()?;
        if items.is_empty() {
            eprintln!("There are none.");
        }
        Ok(text::table(heads, items.into_iter().flat_map(rows))?)
    }

    /// For a change whose reply is empty.
    fn print_done(&self, json: Value, sentence: &str) -> anyhow::Result<()> {
        if self.json { output::json(&json) } else { Ok(say!("{sentence}")?) }
    }
}

// The scaler that a command changes.
#[derive(clap::Args)]
pub struct Subject {
    #[arg(value_parser = name)]
    scaler: String,
    /// Fail unless the scaler is still at this revision
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
}

// One of the policies of the scaler that a command changes.
#[derive(clap::Args)]
pub struct Member {
    /// Which of the scaler's `policies`, if it has several
    #[arg(long, value_name = "NAME")]
    member: Option<String>,
}

impl Subject {
    fn change<'a>(&self, client: &'a Client, method: Method, part: &str) -> Call<'a> {
        client.call(method, &["scalers", &self.scaler, part]).if_revision(self.revision)
    }
}

/// A name goes into a URL, where an empty one or `..` would mean another route.
pub fn name(text: &str) -> Result<String, String> {
    require_plain_name(text, "").map(|()| text.to_owned()).map_err(|invalid| invalid.message)
}

/// Parses one of the API's words, and lists them in the help and the completions.
fn one_of<T: Copy + Send + Sync + 'static>(
    all: &'static [T],
    word: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().copied().map(word))
        .try_map(move |text| all.iter().copied().find(|it| word(*it) == text).ok_or("unknown"))
}
