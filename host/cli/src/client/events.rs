//! `trimtab events`.

use std::io;

use anyhow::bail;
use trimtab_server::api::types::{EventsQuery, StreamEvent};

use super::http::parse;
use super::text::{because, time};
use super::{Remote, name};
use crate::output::{self, say};

#[derive(clap::Args)]
pub struct Events {
    /// Only this one's
    #[arg(value_parser = name)]
    scaler: Option<String>,
    /// Show every tick, not only those that fault
    #[arg(long)]
    ticks: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Events {
    pub fn run(self) -> anyhow::Result<()> {
        let query = EventsQuery { scaler: self.scaler, ticks: Some(self.ticks) };
        self.remote.open()?.get(&["events"]).query(&query).follow(|event| {
            match self.remote.json {
                true => output::json_line(&event),
                // A newer controller may send types of its own.
                false => Ok(parse(&event).map_or_else(|_| say!("{event}"), show)?),
            }
        })?;
        bail!("the stream ended: the controller is stopping, or the token was revoked")
    }
}

fn show(event: StreamEvent) -> io::Result<()> {
    match event {
        StreamEvent::Hello { now } => say!("{}  following; Ctrl-C stops", time(now)),
        StreamEvent::Tick { scaler, decision } => decision.verdicts.iter().try_for_each(|it| {
            let kind = if decision.fault.is_some() { "fault" } else { "tick" };
            say!(
                "{}  {scaler}  {kind}  {}: {}  {}",
                time(decision.at),
                it.target,
                it.replicas,
                it.explanation()
            )
        }),
        StreamEvent::Scaled { scaler, target, event: it } => {
            say!(
                "{}  {scaler}  scaled  {target}: {} → {} ({})  {}",
                time(it.at),
                it.before,
                it.after,
                it.cause,
                it.reason
            )
        }
        StreamEvent::Operation { scaler, operation: it } => say!(
            "{}  {scaler}  operation  {}: {} → {} {}{}",
            time(it.finished.unwrap_or(it.created)),
            it.target,
            it.from,
            it.to,
            it.status,
            because(it.last_error.as_deref())
        ),
        StreamEvent::Changed { scaler, at, by, action } => {
            say!("{}  {scaler}  {action} by {by}", time(at))
        }
        StreamEvent::Lagged => {
            say!("Some events were dropped here, since they were read too slowly.")
        }
    }
}
