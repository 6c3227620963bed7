//! Redis and RabbitMQ, on their usual ports.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use reqwest::Method;
use serde_json::{Value, json};

use crate::kubernetes::cluster::{Process, pem};
use crate::support::Ran;
use crate::support::api::{Client, try_send};
use crate::wait::wait_for;

pub const PASSWORD: &str = "the-tests-own";

fn program(name: &str, folder: &Path) -> Command {
    let bin = PathBuf::from(env::var_os("TRIMTAB_E2E_BROKERS").expect("run `cargo xtask e2e`"))
        .join("bin");
    let mut command = Command::new(bin.join(name));
    command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", bin.display()));
    command.env("HOME", folder).env("LANG", "C.UTF-8").current_dir(folder);
    command
}

pub struct Redis {
    folder: PathBuf,
    _process: Process,
}

impl Redis {
    /// It speaks TLS on 6380.
    pub fn start(folder: &Path) -> Self {
        let mut server = program("redis-server", folder);
        server.args(["--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]);
        server.args(["--tls-port", "6380", "--tls-auth-clients", "no"]);
        server.args(["--tls-cert-file", &pem("certificate"), "--tls-key-file", &pem("key")]);
        let redis = Self {
            folder: folder.into(),
            _process: Process::start(&mut server, folder.join("redis.log")),
        };
        wait_for("Redis", || redis.try_run("PING"));
        redis
    }

    fn try_run(&self, command: &str) -> Result<(), String> {
        let mut client = program("redis-cli", &self.folder);
        let ran = Ran::of(client.env("REDISCLI_AUTH", PASSWORD).arg("-e").args(command.split(' ')));
        (ran.code == Some(0)).then_some(()).ok_or(ran.stderr)
    }

    #[track_caller]
    pub fn run(&self, command: &str) {
        self.try_run(command).unwrap();
    }
}

pub struct RabbitMq(#[expect(dead_code, reason = "dropping it stops the broker")] Process);

impl RabbitMq {
    pub fn start(folder: &Path) -> Self {
        let folder = folder.join("rabbitmq");
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("plugins"), "[rabbitmq_management].").unwrap();
        let config = format!(
            "default_user = tests\ndefault_pass = {PASSWORD}\ncollect_statistics_interval = 1000\n"
        );
        fs::write(folder.join("rabbitmq.conf"), config).unwrap();
        // Erlang would otherwise ask DNS for the machine's own name.
        fs::write(
            folder.join("inetrc"),
            "{lookup, [file]}.\n{host, {127,0,0,1}, [\"localhost\"]}.\n",
        )
        .unwrap();
        let mut server = program("rabbitmq-server", &folder);
        for (variable, file) in [
            ("ERL_INETRC", "inetrc"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "log"),
        ] {
            server.env(variable, folder.join(file));
        }
        server.env("RABBITMQ_NODENAME", "rabbit@localhost");
        let rabbit = Self(Process::start(&mut server, folder.join("output.log")));
        wait_for("RabbitMQ", || rabbit.try_call(Method::GET, "vhosts/%2F", json!({})));
        rabbit
    }

    fn try_call(&self, method: Method, path: &str, body: Value) -> Result<(), String> {
        let request = Client::builder()
            .build()
            .unwrap()
            .request(method, format!("http://127.0.0.1:15672/api/{path}"));
        let reply = try_send(request.basic_auth("tests", Some(PASSWORD)).json(&body))
            .map_err(|it| it.to_string())?;
        (reply.status < 300).then_some(()).ok_or(reply.text())
    }

    pub fn declare(&self, queue: &str) {
        self.try_call(Method::PUT, &format!("queues/%2F/{queue}"), json!({ "durable": true }))
            .unwrap();
    }

    pub fn publish(&self, queue: &str, count: usize) {
        let message = json!({ "properties": {}, "routing_key": queue, "payload": "", "payload_encoding": "string" });
        for _ in 0..count {
            self.try_call(Method::POST, "exchanges/%2F/amq.default/publish", message.clone())
                .unwrap();
        }
    }

    pub fn purge(&self, queue: &str) {
        self.try_call(Method::DELETE, &format!("queues/%2F/{queue}/contents"), json!({})).unwrap();
    }
}
