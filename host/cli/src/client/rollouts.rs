//! `trimtab shadow`, `promote`, `rollback` and `rollouts`.

use reqwest::Method;
use trimtab_core::Span;
use trimtab_server::api::types::{
    PromoteRequest, RolloutStep, ScalerDetail, ShadowReport, ShadowRequest,
};

use super::records::Newest;
use super::text::{field, number, or_dash, time};
use super::{Remote, Subject, name};
use crate::output::say;
use crate::policies::read_settings;

/// `--json` has all that the controller keeps.
const SHOWN: usize = 10;

#[derive(clap::Subcommand)]
pub enum Shadow {
    /// Call a candidate at each tick, on the live context and with its own state
    Start {
        #[command(flatten)]
        subject: Subject,
        /// A built-in, NAME for its newest version, or NAME@DIGEST
        policy: String,
        /// Its settings [default: those of the live policy]
        #[arg(long, value_name = "JSON_OR_FILE")]
        settings: Option<String>,
        /// End a shadow that is running, rather than fail
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        remote: Remote,
    },
    /// Show where the shadow disagreed, its faults and its fuel
    #[command(aliases = ["show", "status"])]
    Report {
        #[arg(value_parser = name)]
        scaler: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// End the shadow, without promoting it
    Stop {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        remote: Remote,
    },
}

impl Shadow {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Start { subject, policy, settings, replace, remote } => {
                let settings = settings.as_deref().map(read_settings).transpose()?;
                let request = ShadowRequest { policy, settings, replace };
                let reply = subject
                    .change(&remote.open()?, Method::POST, "shadow")
                    .body(&request)
                    .read()?;
                remote.print(reply, |ScalerDetail { summary, .. }| {
                    let (name, shadow) = (summary.name, or_dash(summary.shadow.map(|it| it.reference)));
                    Ok(say!("{shadow} now shadows {name}. See how it does with: trimtab shadow report {name}")?)
                })
            }
            Self::Report { scaler, remote } => {
                remote.print(remote.open()?.get(&["scalers", &scaler, "shadow"]).read()?, report)
            }
            Self::Stop { subject, remote } => {
                let reply = subject.change(&remote.open()?, Method::DELETE, "shadow").read()?;
                remote.print_done(reply, &format!("Ended the shadow of {}.", subject.scaler))
            }
        }
    }
}

fn report(report: ShadowReport) -> anyhow::Result<()> {
    let found = &report.findings;
    say!("{} in shadow of {}", report.policy.reference, report.live.reference)?;
    field("Started", format!("{} by {}", time(report.started), report.by))?;
    field("Settings", serde_json::to_string(&report.settings)?)?;
    field(
        "Ticks",
        format!(
            "{}: {} agreed, {} disagreed, {} faulted; {} more skipped",
            found.ticks, found.agreed, found.disagreed, found.faults, found.skipped
        ),
    )?;
    if found.disagreed > 0 {
        field(
            "Counts",
            format!(
                "higher {} times, lower {} times, by up to {}",
                found.higher, found.lower, found.largest_gap
            ),
        )?;
    }
    if found.faults > 0 {
        let kinds = found.faults_by_kind.iter().map(|(kind, count)| format!("{count} {kind}"));
        field("Faults", kinds.collect::<Vec<_>>().join(", "))?;
    }
    let (fuel, live) = (found.fuel, found.live_fuel);
    field(
        "Fuel",
        format!(
            "mean {}, max {} (live: mean {}, max {})",
            fuel.mean, fuel.max, live.mean, live.max
        ),
    )?;
    if !found.disagreements.is_empty() {
        say!("")?;
        say!("Latest disagreements")?;
    }
    for it in found.disagreements.iter().take(SHOWN).rev() {
        let metrics = it
            .metrics
            .iter()
            .map(|(name, value)| format!(", {name} {}", value.map_or("missing".into(), number)));
        say!(
            "  {}  {}, for {} ticks{}",
            time(it.at),
            it.target,
            it.ticks,
            metrics.collect::<String>()
        )?;
        say!("    live   {:>4}  {}", it.live, it.live_reason)?;
        say!("    shadow {:>4}  {}", it.shadow, it.shadow_reason)?;
    }
    if !found.recent_faults.is_empty() {
        say!("")?;
        say!("Latest faults")?;
    }
    for it in found.recent_faults.iter().take(SHOWN).rev() {
        say!("  {}  {}", time(it.at), it.fault.kind)?;
        it.fault.message.lines().try_for_each(|line| say!("    {line}"))?;
        it.log.lines().try_for_each(|line| say!("    | {line}"))?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Promote {
    #[command(flatten)]
    subject: Subject,
    /// A built-in, NAME or NAME@DIGEST [default: the shadow]
    policy: Option<String>,
    /// Hand it the live policy's state, instead of that which it built in shadow
    #[arg(long)]
    keep_state: bool,
    /// Its settings, if there is no shadow [default: those of the live policy]
    #[arg(long, value_name = "JSON_OR_FILE")]
    settings: Option<String>,
    /// How long faults roll it back; 0s for never [default: 10m, or 10 ticks if longer]
    #[arg(long, value_name = "DURATION")]
    probation: Option<Span>,
    /// How many faults within the probation roll it back [default: 3]
    #[arg(long, value_name = "COUNT")]
    max_faults: Option<u32>,
    #[command(flatten)]
    remote: Remote,
}

impl Promote {
    pub fn run(self) -> anyhow::Result<()> {
        let Self { subject, policy, keep_state, settings, probation, max_faults, remote } = self;
        let settings = settings.as_deref().map(read_settings).transpose()?;
        let request = PromoteRequest { policy, settings, keep_state, probation, max_faults };
        let reply =
            subject.change(&remote.open()?, Method::POST, "promote").body(&request).read()?;
        remote.print(reply, |ScalerDetail { summary, promotion, .. }| {
            say!("{} now decides for {}.", summary.policy.reference, summary.name)?;
            let Some(promotion) = promotion else { return Ok(()) };
            say!(
                "`trimtab rollback {}` returns to {}.",
                summary.name,
                promotion.previous.reference
            )?;
            if let Some(it) = promotion.probation {
                say!(
                    "So does the controller, if the faults reach {} by {}.",
                    it.max_faults,
                    time(it.until)
                )?;
            }
            Ok(())
        })
    }
}

#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    remote: Remote,
}

impl Rollback {
    pub fn run(self) -> anyhow::Result<()> {
        let reply = self.subject.change(&self.remote.open()?, Method::POST, "rollback").read()?;
        self.remote.print(reply, |ScalerDetail { summary, .. }| {
            Ok(say!("Rolled {} back to {}.", summary.name, summary.policy.reference)?)
        })
    }
}

#[derive(clap::Args)]
pub struct Rollouts {
    #[arg(value_parser = name)]
    scaler: String,
    #[command(flatten)]
    newest: Newest,
    #[command(flatten)]
    remote: Remote,
}

impl Rollouts {
    pub fn run(self) -> anyhow::Result<()> {
        let steps =
            self.newest.of(&self.remote.open()?, &["scalers", &self.scaler, "rollouts"], &())?;
        let heads = ["TIME", "BY", "ACTION", "POLICY", "LIVE BEFORE", "REASON"];
        self.remote.print_list(&steps, heads, |it: RolloutStep| {
            [[
                time(it.at),
                it.by,
                it.action.to_string(),
                it.to.reference,
                it.from.reference,
                or_dash(it.reason),
            ]]
        })
    }
}
