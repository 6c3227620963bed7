//! moto, and signed queries with each kind of credential. Every endpoint and key is the test's own.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::json;

use super::shows;
use crate::kubernetes::cluster::Process;
use crate::support::api::Client;
use crate::support::server::Server;
use crate::support::{Ran, in_repository, trimtab};
use crate::wait::wait_for;

const STAND_IN: &str = "http://127.0.0.1:5001";

fn program(name: &str) -> Command {
    let venv = PathBuf::from(env::var_os("TRIMTAB_E2E_MOTO").expect("run `cargo xtask e2e`"));
    let mut command = Command::new(venv.join("bin").join(name));
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("AWS_CONFIG_FILE", "/dev/null").env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
    command
}

fn script(action: &str) -> Command {
    let mut python = program("python");
    python.arg(in_repository("tests/e2e/keda/aws.py")).arg(action);
    python
}

pub struct Moto {
    pub key_id: String,
    pub secret: String,
    _process: Process,
}

impl Moto {
    pub const ADDRESS: &str = "http://127.0.0.1:5000";

    pub fn start(folder: &Path) -> Self {
        let process = Process::start(
            program("moto_server").args(["-H", "127.0.0.1"]),
            folder.join("moto.log"),
        );
        wait_for("moto", || TcpStream::connect("127.0.0.1:5000").map_err(|it| it.to_string()));
        let keys = Ran::of(&mut script("user")).exits(0).stdout;
        let (key_id, secret) = keys.trim().split_once(' ').unwrap();
        Self { key_id: key_id.into(), secret: secret.into(), _process: process }
    }

    pub fn run(&self, action: &str) {
        Ran::of(script(action).args([&self.key_id, &self.secret])).exits(0);
    }
}

pub fn signs_for_managed_prometheus(folder: &Path) {
    let _aws = Process::start(&mut script("serve"), folder.join("aws.log"));
    let write = |name: &str, text: &str| {
        fs::write(folder.join(name), text).unwrap();
        folder.join(name).display().to_string()
    };
    let (token, agent) = (write("pod.token", "the-pods-token"), format!("{STAND_IN}/pod-identity"));
    let keys = json!({ "region": "eu-west-1", "access_key_id": "STATIC", "secret_access_key_env": "SECRET" });
    let pod = json!({ "region": "eu-west-1" });
    let web_identity = [
        ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/trimtab"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", &token),
        ("AWS_ENDPOINT_URL_STS", STAND_IN),
    ];
    let pod_identity = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*agent),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token),
    ];
    for (name, aws, variables, expected) in [
        ("keys", &keys, &[("SECRET", "the-tests-own")][..], "\"proposed\":14"),
        ("wrong", &keys, &[("SECRET", "another")], "AWS refused the request"),
        ("web-identity", &pod, &web_identity, "\"proposed\":14"),
        ("pod-identity", &pod, &pod_identity, "\"proposed\":14"),
    ] {
        let address = format!("{STAND_IN}/workspaces/ws-1");
        let source =
            json!({ "address": address, "aws": aws, "check_age": false, "backfill": false });
        // One is sent as a GET, and the other is too long for that.
        let queries =
            [("a", "sum(a{b=~\"c+ d*\"}) / 2".to_owned()), ("b", "b + ".repeat(900) + "b")];
        let metrics =
            queries.map(|(name, query)| json!({ "name": name, "source": "amp", "query": query }));
        let config = json!({
            "platforms": { "lab": { "simulated": {} } },
            "sources": { "amp": { "prometheus": source } },
            "scalers": [{
                "name": name, "platform": "lab", "tick": "1s", "policy": "formula",
                "settings": { "replicas": "metrics.a + metrics.b" },
                "targets": [{ "name": "it", "max": 20, "metrics": metrics }],
            }],
        });
        let file = write(&format!("{name}.yaml"), &config.to_string());
        let mut serve = trimtab();
        for (inherited, _) in env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            serve.env_remove(inherited);
        }
        serve.env("AWS_EC2_METADATA_DISABLED", "true").envs(variables.iter().copied());
        let data_dir = format!("{file}.data");
        let _server =
            Server::start(serve.args(["serve", "--config", &file, "--data-dir", &data_dir]));
        shows(&Client::local(&data_dir), name, expected);
    }
}
