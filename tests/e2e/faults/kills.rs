//! `kill -9` at random moments, while counts change and policies are uploaded.

use std::process::Stdio;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::platform::Platform;
use crate::support::api::{Client, policy, send, try_send};
use crate::support::server::{Server, eventually};
use crate::support::{Scratch, trimtab};

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

/// The name and bytes of an upload. Few differ in their bytes, so most need no compiling and the
/// time goes to the journal.
fn upload(number: usize) -> (String, Vec<u8>) {
    (format!("p{number}"), policy((number / 50) as u8))
}

/// Until the controller dies.
fn keep_uploading(client: &Client, next: &mut usize, acknowledged: &Mutex<Vec<(usize, String)>>) {
    loop {
        *next += 1;
        let (name, wasm) = upload(*next);
        let request = client.request("POST", &format!("/v1/policies/{name}/versions"));
        let Ok(reply) = try_send(request.body(wasm)) else { return };
        let reference = reply.is(201)["version"]["reference"].as_str().unwrap().to_owned();
        acknowledged.lock().unwrap().push((*next, reference));
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
#[ignore = "takes a while: run `cargo xtask e2e faults`"]
fn no_upload_or_scale_event_is_lost_or_doubled() {
    let (kills, seed) = (setting("TRIMTAB_E2E_KILLS", 20), setting("TRIMTAB_E2E_SEED", 1));
    let (platform, scratch) = (Platform::start(), Scratch::new());
    let (config, data) =
        (scratch.write("config.yaml", platform.config(true)), scratch.path("data"));
    let (mut random, mut next, acknowledged) =
        (StdRng::seed_from_u64(seed), 0, Mutex::new(Vec::new()));
    for kill in 0..kills {
        let moment = Duration::from_millis(random.random_range(0..600));
        // Some fall in the start itself, the very first among them.
        if kill % 5 == 0 {
            let mut serve = trimtab();
            serve.args([
                "serve",
                "--listen",
                "127.0.0.1:0",
                "--config",
                &config,
                "--data-dir",
                &data,
            ]);
            let mut child = serve.stderr(Stdio::null()).spawn().unwrap();
            thread::sleep(moment / 4);
            child.kill().unwrap();
            assert_eq!(child.wait().unwrap().code(), None, "it had ended by itself");
            continue;
        }
        let server = Server::serve(&config, &data, &[]);
        let client = Client::local(&data);
        let progress = || (acknowledged.lock().unwrap().len(), platform.calls());
        let (uploads, calls) = progress();
        thread::scope(|scope| {
            let _killed_at_the_end = server;
            scope.spawn(|| keep_uploading(&client, &mut next, &acknowledged));
            // However slow the machine, the kill meets a controller at work.
            eventually("an upload and a call", || {
                Some(progress()).filter(|now| now.0 > uploads && now.1 != calls)
            });
            thread::sleep(moment);
        });
    }

    let _server = Server::serve(&scratch.write("config.yaml", platform.config(false)), &data, &[]);
    platform.assert_history_agrees(["--data-dir", &data]);
    let (admin, acknowledged) = (Client::local(&data), acknowledged.into_inner().unwrap());
    for (number, reference) in &acknowledged {
        let ((name, wasm), (_, version)) = (upload(*number), reference.split_once('@').unwrap());
        let path = format!("/v1/policies/{name}/versions/{version}/wasm");
        let reply = eventually("a reply", || {
            Some(send(admin.request("GET", &path))).filter(|it| it.status != 429)
        });
        assert!(reply.status == 200 && reply.bytes == wasm, "{reference} was lost");
    }
    let calls: usize = platform.calls().iter().sum();
    eprintln!(
        "{kills} kills, seed {seed}: {} uploads and {calls} scale events",
        acknowledged.len()
    );
}
