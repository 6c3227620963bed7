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
    /// The column of load: its name, or its number from 1. Or a series. A final * adds up several
    #[arg(long, value_name = "COLUMN")]
    value_column: Option<String>,
    /// The column of input tokens a request
    #[arg(long, value_name = "COLUMN")]
    input_tokens: Option<String>,
    /// The column of output tokens a request
    #[arg(long, value_name = "COLUMN")]
    output_tokens: Option<String>,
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
        Self {
            time_column: flags.time_column,
            value_column: flags.value_column,
            input_tokens: flags.input_tokens,
            output_tokens: flags.output_tokens,
            date_order: flags.date_order,
            decimal: flags.decimal,
            values: flags.values,
            duplicates: flags.duplicates,
        }
    }
}
