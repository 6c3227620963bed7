//! The benchmark itself is in tests/e2e/kubernetes, beside the control plane that it needs.

use std::path::Path;

use crate::{e2e, kubernetes, tools};

pub fn run(binary: &Path) -> anyhow::Result<()> {
    e2e::namespace_tools()?;
    let mut bench = e2e::ignored_tests();
    kubernetes::control_plane(&mut bench)?;
    bench.env("TRIMTAB_BENCH_BINARY", binary);
    tools::run(bench.args(["--nocapture", "--exact", "kubernetes_bench::measure"]))
}
