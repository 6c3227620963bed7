//! What the Kubernetes suite and its benchmark need.

use std::process::Command;

use anyhow::Result;

use crate::tools;

const VERSION: &str = "1.34";

/// Tells the tests where the control plane, kubectl and Helm are.
pub fn control_plane(tests: &mut Command) -> Result<()> {
    let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={VERSION}"));
    let packages = [&server, &client, "etcd", "kubernetes-helm"];
    let folder = tools::conda_env(&format!("kubernetes-{VERSION}"), &packages)?;
    tests.env("TRIMTAB_E2E_KUBERNETES", folder.join("bin"));
    Ok(())
}
