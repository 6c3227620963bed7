//! `trimtab agreement`.

use std::process::ExitCode;

use anyhow::ensure;
use serde::Serialize;
use trimtab_core::model::Cause;
use trimtab_core::{Span, Timestamp};
use trimtab_harness::agreement::{Agreement, Bar, Difference, Event};
use trimtab_server::api::types::{
    DecisionSummary, DecisionsQuery, Health, HistoryEvent, HistoryQuery, ScalerDetail,
    ScalerSummary, ScalersQuery, Totals, TotalsQuery,
};

use crate::client::text::{table, time};
use crate::client::{ALL, Client, Remote, name, parse};
use crate::output::{self, say};

/// The journal's tick counts are up to this far behind.
const TOTALS_LAG: Span = Span::minutes(1);
const DIFFERENCES_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Default: every scaler that is in a dry run
    #[arg(value_parser = name, value_name = "SCALER")]
    scalers: Vec<String>,
    /// How far back to look
    #[arg(long, default_value = "7d", value_name = "DURATION")]
    last: Span,
    /// A difference counts only if it lasts longer than this
    #[arg(long, default_value = "1m", value_name = "DURATION")]
    grace: Span,
    /// To be ready, a scaler must have been compared for this long
    #[arg(long, default_value = "1d", value_name = "DURATION")]
    min_time: Span,
    /// To be ready, a scaler must have agreed for this share of the time
    #[arg(long, default_value_t = 99.0, value_name = "PERCENT")]
    min_agreement: f64,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Serialize)]
struct Row {
    scaler: String,
    target: String,
    ready: bool,
    objections: Vec<String>,
    agreed_percent: f64,
    #[serde(flatten)]
    agreement: Agreement,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        (0.0..=100.0).contains(&args.min_agreement),
        "--min-agreement must be between 0 and 100"
    );
    let client = args.remote.open()?;
    let mut names = args.scalers.clone();
    if names.is_empty() {
        let all: Vec<ScalerSummary> =
            parse(&client.list(&["scalers"], &ScalersQuery::default(), ALL)?.into())?;
        names.extend(all.into_iter().filter(|it| it.dry_run).map(|it| it.name));
        ensure!(
            !names.is_empty(),
            "no scaler is in a dry run; `trimtab import --dry-run` makes them so"
        );
    }
    let mut rows = Vec::new();
    for name in &names {
        rows.extend(compare(&client, name, &args)?);
    }
    let is_ready = |name: &&String| rows.iter().all(|row| row.ready || row.scaler != **name);
    let ready = names.iter().filter(is_ready).count();
    if args.remote.json {
        rows.iter().try_for_each(output::json_line)?;
    } else {
        show(&rows)?;
        say!("")?;
        say!("{ready} of {} scalers are ready to take over.", names.len())?;
    }
    Ok(ExitCode::from(u8::from(ready < names.len())))
}

fn compare(client: &Client, name: &str, args: &Args) -> anyhow::Result<Vec<Row>> {
    let ScalerDetail { summary, now, spec, .. } = client.get(&["scalers", name]).read()?;
    ensure!(summary.dry_run, "`{name}` is not in a dry run, so the counts are its own");
    let query = HistoryQuery { since: Some(now - args.last), ..Default::default() };
    let history: Vec<HistoryEvent> =
        parse(&client.list(&["scalers", name, "history"], &query, ALL)?.into())?;
    // While it was live, it agreed with itself.
    let own = history.iter().filter(|it| it.event.cause != Cause::Outside).map(|it| it.event.at);
    let since = own.fold(now - args.last, Timestamp::max);

    // Every change of what it wanted is notable, so the last one before `since` was still in force.
    let path = ["scalers", name, "decisions"];
    let notable = DecisionsQuery { notable: Some(true), ..Default::default() };
    let mut decisions =
        client.list(&path, &DecisionsQuery { since: Some(since), ..notable.clone() }, ALL)?;
    decisions.extend(client.list(&path, &DecisionsQuery { until: Some(since), ..notable }, 1)?);
    let decisions: Vec<DecisionSummary> = parse(&decisions.into())?;
    let totals = TotalsQuery { since: Some(since), until: None };
    let Totals { ticks, .. } = client.get(&["scalers", name, "totals"]).query(&totals).read()?;

    let row = |target: &str| {
        let decided = decisions.iter().filter_map(|decision| {
            let verdict = decision.verdicts.iter().find(|it| it.target == target)?;
            Some((decision.at, Event::Decided(verdict.clone().into())))
        });
        let changes = history.iter().filter(|it| it.target == target);
        let set = changes.map(|it| (it.event.at, Event::Set(it.event.after)));
        let agreement = Agreement::of(decided.chain(set).collect(), since, now, args.grace)
            .with_ticks_for(spec.tick.times(ticks + 1) + TOTALS_LAG + args.grace);
        let mut objections =
            agreement.objections(&Bar { time: args.min_time, percent: args.min_agreement });
        if summary.health != Health::Ok {
            let trouble = summary.trouble.as_deref().unwrap_or_default();
            objections.insert(0, format!("it is {}: {trouble}", summary.health));
        }
        Row {
            scaler: name.into(),
            target: target.into(),
            ready: objections.is_empty(),
            objections,
            agreed_percent: agreement.percent(),
            agreement,
        }
    };
    Ok(spec.targets.iter().map(|target| row(&target.name)).collect())
}

fn show(rows: &[Row]) -> std::io::Result<()> {
    let heads = [
        "SCALER",
        "TARGET",
        "COMPARED",
        "CHANGES",
        "AGREED",
        "HIGHER",
        "LOWER",
        "UNDECIDED",
        "READY",
    ];
    let cells = rows.iter().map(|row| {
        let Agreement { compared, higher, lower, undecided, changes, .. } = row.agreement;
        let [compared, higher, lower, undecided] =
            [compared, higher, lower, undecided].map(|span| span.whole_seconds().to_string());
        let ready =
            if row.ready { "yes".into() } else { format!("no: {}", row.objections.join("; ")) };
        // Rounded down, so that 98.96 does not read as enough.
        let agreed = format!("{:.1}%", (row.agreed_percent * 10.0).floor() / 10.0);
        [
            row.scaler.clone(),
            row.target.clone(),
            compared,
            changes.to_string(),
            agreed,
            higher,
            lower,
            undecided,
            ready,
        ]
    });
    table(heads, cells)?;
    for Row { scaler, target, agreement, .. } in
        rows.iter().filter(|it| !it.agreement.differences.is_empty())
    {
        say!("")?;
        say!(
            "The longest differences of {scaler}, for {target} ({} in all):",
            agreement.differences.len()
        )?;
        for Difference { from, length, wanted, set, reason } in
            agreement.differences.iter().take(DIFFERENCES_SHOWN)
        {
            let wanted =
                wanted.map_or("could not decide".into(), |count| format!("wanted {count}"));
            say!(
                "  {} for {}: {wanted}, and the count was {set}: {reason}",
                time(*from),
                length.whole_seconds()
            )?;
        }
    }
    Ok(())
}
