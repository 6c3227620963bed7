//! The flags that settle how a trace is read.

use trimtab_input::TraceOptions;
use trimtab_input::trace::{DateOrder, Decimal, Duplicates, Values};

const READING: &str = "Reading the trace (found from the file, unless it is ambiguous)";

#[derive(clap::Args)]
#[command(next_help_heading = READING)]
pub struct TraceFlags {
    /// The column of times: its name, or its number from 1
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// The column of load: its name, or its number from 1. For Prometheus, the series
    #[arg(long, value_name = "COLUMN")]
    value_column: Option<String>,
    /// How to read 01/02/2026
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    /// The decimal mark
    #[arg(long, value_name = "point|comma")]
    decimal: Option<Decimal>,
    /// What a row stands for
    #[arg(long, value_name = "counts|rates|requests|cumulative")]
    values: Option<Values>,
    /// What to make of rows with the same time
    #[arg(long, value_name = "sum|mean|last")]
    duplicates: Option<Duplicates>,
}

impl From<TraceFlags> for TraceOptions {
    fn from(flags: TraceFlags) -> Self {
        let TraceFlags { time_column, value_column, date_order, decimal, values, duplicates } =
            flags;
        Self { time_column, value_column, date_order, decimal, values, duplicates }
    }
}
