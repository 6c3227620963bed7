//! The tables of load-testing tools, known by their headers.
//!
//! They mix the load with other rows, so each has a filter, and defaults for the options.

use super::layout::Layout;
use super::source::Source;
use super::{Duplicates, Values};
use crate::error::quote;

/// The text that a row must have in a column to count.
type Filter = Vec<(usize, String)>;

pub(super) fn recognise(source: &mut Source<'_>, layout: &Layout) -> Filter {
    let k6_json = |source: &mut Source<'_>| {
        let point = (layout.named("type")?, "Point".to_owned());
        let mut filter = k6(source, layout, ["metric", "data.time", "data.value"])?;
        filter.push(point);
        Some(filter)
    };
    k6(source, layout, ["metric_name", "timestamp", "metric_value"])
        .or_else(|| k6_json(source))
        .or_else(|| locust(source, layout))
        .unwrap_or_default()
}

/// `k6 run --out`: a row for each sample of each metric. A counter's samples are increments.
fn k6(source: &mut Source<'_>, layout: &Layout, names: [&str; 3]) -> Option<Filter> {
    let [metric, time, value] = names;
    let column = layout.named(metric)?;
    layout.named(time).and(layout.named(value))?;
    let chosen = source.options.value_column.take();
    let is_metric = |name: &String| layout.lookup(source, "", name).is_err();
    let wanted = chosen.filter(is_metric).unwrap_or_else(|| "http_reqs".to_owned());
    source.note(format!(
        "read as k6 output; the load is the metric {} (--value-column changes this)",
        quote(&wanted)
    ));
    let options = &mut source.options;
    options.time_column.get_or_insert_with(|| time.to_owned());
    options.value_column = Some(value.to_owned());
    if matches!(options.values, None | Some(Values::Counts)) {
        options.values = Some(Values::Requests);
    }
    Some(vec![(column, wanted)])
}

/// `stats_history.csv`: each second, a row for all requests, and perhaps one for each endpoint.
fn locust(source: &mut Source<'_>, layout: &Layout) -> Option<Filter> {
    let name = layout.named("Name")?;
    layout.named("Timestamp").and(layout.named("User Count")).and(layout.named("Requests/s"))?;
    source.note("read as Locust's history; only the `Aggregated` rows count");
    let options = &mut source.options;
    let load = options.value_column.get_or_insert_with(|| "Requests/s".to_owned());
    if load.eq_ignore_ascii_case("Total Request Count") {
        options.values.get_or_insert(Values::Cumulative);
    }
    // Times are cut to the second, so two reports can share one.
    options.duplicates = Some(Duplicates::Last);
    Some(vec![(name, "Aggregated".to_owned())])
}
