//! A running `trimtab serve` or `trimtab demo`, on a free loopback port.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::trimtab;

/// Generous, for a loaded machine. A passing test does not wait for it.
const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `check` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Dropping it is `kill -9`.
pub struct Server {
    child: Child,
    log: tempfile::NamedTempFile,
    /// `HOST:PORT`.
    pub address: String,
}

impl Server {
    pub fn serve(config: &str, data_dir: &str, flags: &[&str]) -> Self {
        Self::start(
            trimtab().args(["serve", "--config", config, "--data-dir", data_dir]).args(flags),
        )
    }

    /// Adds `--listen`, and waits until the command says where that is.
    pub fn start(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let stream = || File::options().append(true).open(log.path()).unwrap();
        command
            .args(["--listen", "127.0.0.1:0"])
            .stdin(Stdio::null())
            .stdout(stream())
            .stderr(stream());
        let mut server = Self { child: command.spawn().unwrap(), log, address: String::new() };
        server.address = eventually("the server to listen", || {
            assert_eq!(server.child.try_wait().unwrap(), None, "the server ended");
            let log = server.log();
            let (_, rest) = log.split_once("127.0.0.1:")?;
            Some(format!("127.0.0.1:{}", rest.split_once(|c: char| !c.is_ascii_digit())?.0))
        });
        server
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Both streams, so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(text, || self.log().contains(text).then_some(()));
    }

    /// The status and body of a plain GET.
    pub fn get(&self, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, and returns the exit code.
    pub fn stop(&mut self) -> Option<i32> {
        self.signal(Signal::TERM);
        eventually("the server to stop", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.log());
        }
    }
}
