//! Runs a test where it has no network but loopback, and where nothing outlives it.
//!
//! The test starts itself again as the first process of new network and PID namespaces. When that
//! process ends, however it does, the kernel ends all the others. Fixed ports cannot clash there.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, io, process, thread};

const FOLDER_INSIDE: &str = "TRIMTAB_E2E_FOLDER";

/// `test` is the full name of the calling test. `body` gets a folder, which is kept if it fails.
pub fn isolated(test: &str, body: impl FnOnce(&Path)) {
    match env::var_os(FOLDER_INSIDE) {
        Some(folder) => inside(Path::new(&folder), body),
        None => enter(test),
    }
}

fn enter(test: &str) {
    // A short path, because Unix sockets go under it, and theirs is limited to 107 bytes.
    let folder = tempfile::Builder::new().prefix("e2e").tempdir_in("/tmp").unwrap();
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.args(["--user", "--map-root-user"]);
    }
    unshare.args(["--net", "--pid", "--fork", "--mount-proc", "--kill-child"]);
    unshare.arg(env::current_exe().unwrap()).args([
        "--ignored",
        "--nocapture",
        "--quiet",
        "--exact",
        test,
    ]);
    unshare.env(FOLDER_INSIDE, folder.path()).stdin(Stdio::piped());
    let mut child = unshare.spawn().expect("`unshare`, of util-linux, is installed");
    let _lifeline = child.stdin.take();
    let status = child.wait().unwrap();

    assert!(
        folder.path().join("entered").exists(),
        "`{test}` did not start in its namespace ({status}): is that its name, and are you root or \
         allowed to make user namespaces?"
    );
    assert!(status.success(), "it failed ({status}); its files are in {}", folder.keep().display());
}

fn inside(folder: &Path, body: impl FnOnce(&Path)) {
    assert_eq!(process::id(), 1, "{FOLDER_INSIDE} is set outside the namespace");
    fs::write(folder.join("entered"), "").unwrap();
    // Nothing is ever written to this pipe. It closes when the test outside dies, even by SIGKILL.
    thread::spawn(|| {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1);
    });
    let loopback = Command::new("ip").args(["link", "set", "lo", "up"]).status();
    assert!(loopback.expect("`ip`, of iproute2, is installed").success());

    body(folder);
    assert_eq!(unroutable_packets(), 0, "something tried to reach an address beyond loopback");
}

fn unroutable_packets() -> u64 {
    let v4 = fs::read_to_string("/proc/net/snmp").unwrap();
    let mut rows = v4.lines().filter(|line| line.starts_with("Ip:")).map(str::split_whitespace);
    let mut columns = rows.next().unwrap().zip(rows.next().unwrap());
    let (_, v4) = columns.find(|(name, _)| *name == "OutNoRoutes").unwrap();
    // A kernel may be without IPv6.
    let v6 = fs::read_to_string("/proc/net/snmp6").unwrap_or_default();
    let v6 = v6.lines().find_map(|line| line.strip_prefix("Ip6OutNoRoutes")).unwrap_or("0");
    [v4, v6].iter().map(|count| count.trim().parse::<u64>().unwrap()).sum()
}
