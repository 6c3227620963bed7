//! Each kind of queue wakes a Deployment from zero, and lets it fall again.

use std::thread::scope;

use serde_json::{Value, json};

use super::aws::Moto;
use super::brokers::{PASSWORD, RabbitMq, Redis};
use super::{import, scaled_object, shows};
use crate::kubernetes::app::{App, serve};
use crate::kubernetes::cluster::{Cluster, pem};
use crate::support::api::Client;

const NAMESPACE: &str = "queues";

fn triggers() -> Vec<(&'static str, &'static str, Value)> {
    let (redis, rabbit) = ("127.0.0.1:6379", "amqp://127.0.0.1:5672/");
    let sqs = |url: &str| json!({ "queueURL": url, "awsRegion": "eu-west-1", "awsEndpoint": Moto::ADDRESS });
    vec![
        ("list", "redis", json!({ "address": redis, "listName": "mail" })),
        (
            "tls",
            "redis",
            json!({ "address": "localhost:6380", "enableTLS": "true", "listName": "mail" }),
        ),
        ("locked", "redis", json!({ "address": redis, "databaseIndex": "1", "listName": "mail" })),
        (
            "lag",
            "redis-streams",
            json!({ "address": redis, "stream": "s", "consumerGroup": "g", "lagCount": "1" }),
        ),
        (
            "pending",
            "redis-streams",
            json!({ "address": redis, "stream": "s", "consumerGroup": "g" }),
        ),
        ("rabbit", "rabbitmq", json!({ "host": rabbit, "queueName": "jobs", "queueLength": "5" })),
        (
            "pattern",
            "rabbitmq",
            json!({ "host": "http://127.0.0.1:15672/", "queueName": "^job", "useRegex": "true", "queueLength": "5" }),
        ),
        ("sqs", "aws-sqs-queue", sqs("https://sqs.eu-west-1.amazonaws.com/123456789012/jobs")),
        ("named", "aws-sqs-queue", sqs("jobs")),
    ]
}

/// As the import's notes advise. The source of `locked` gets none.
fn add_credentials(config: &mut Value, cluster: &Cluster, moto: &Moto) {
    let password = cluster.write("queues.password", PASSWORD);
    let sources = config["sources"].as_object_mut().unwrap().values_mut();
    for (kind, source) in sources.flat_map(|it| it.as_object_mut().unwrap()) {
        let address = source["address"].as_str().unwrap().to_owned();
        match &**kind {
            "sqs" => {
                source["aws"]["access_key_id"] = moto.key_id.as_str().into();
                source["aws"]["secret_access_key_file"] =
                    cluster.write("aws.secret", &moto.secret).into();
            }
            _ if address.ends_with("/1") => {}
            _ => source["password_file"] = password.as_str().into(),
        }
        if kind == "rabbitmq" {
            source["username"] = "tests".into();
        }
        if address.starts_with("rediss") {
            source["ca_file"] = pem("ca").into();
        }
    }
}

pub fn run(cluster: &Cluster, kubeconfig: &str) {
    cluster.namespace(NAMESPACE);
    let moto = Moto::start(&cluster.folder);
    let objects = triggers().into_iter().map(|(name, kind, metadata)| {
        App::create(cluster, NAMESPACE, name, if name == "locked" { 2 } else { 0 });
        scaled_object(NAMESPACE, name, json!({ "type": kind, "metadata": metadata }))
    });
    let mut config = import(&objects.collect::<Vec<_>>(), &[], kubeconfig);
    add_credentials(&mut config, cluster, &moto);
    let server = serve(cluster, NAMESPACE, &config);
    let client = Client::local(&format!("{}/{NAMESPACE}.yaml.data", cluster.folder.display()));
    let app = |name: &str| App { cluster, namespace: NAMESPACE, name: name.into() };
    let says = |name: &str, text: &str| shows(&client, &format!("{NAMESPACE}.{name}"), text);
    let reach = |names: &[&str], count| names.iter().for_each(|name| app(name).reaches(count));

    scope(|threads| {
        threads.spawn(|| {
            says("list", "cannot connect");
            let redis = Redis::start(&cluster.folder);
            says("list", "\"ok\"");
            says("locked", "wants a valid password");
            says("lag", "no such stream");
            redis.run(&format!("RPUSH mail{}", " m".repeat(15)));
            reach(&["list", "tls"], 3);
            redis.run("XADD s * a 1");
            says("lag", "no such consumer group");
            redis.run("XADD s * a 2");
            redis.run("XGROUP CREATE s g 0");
            reach(&["lag"], 2);
            redis.run("XREADGROUP GROUP g worker STREAMS s >");
            reach(&["pending"], 1);
            reach(&["lag"], 0);

            drop(redis);
            says("list", "cannot connect");
            app("list").stays_at(3);
            let _empty = Redis::start(&cluster.folder);
            reach(&["list", "tls"], 0);
            app("locked").stays_at(2);
        });
        threads.spawn(|| {
            let rabbit = RabbitMq::start(&cluster.folder);
            says("rabbit", "no such queue");
            says("pattern", "no series");
            ["jobs", "jobs-2", "other"].iter().for_each(|queue| rabbit.declare(queue));
            [("jobs", 15), ("jobs-2", 5), ("other", 20)]
                .iter()
                .for_each(|it| rabbit.publish(it.0, it.1));
            reach(&["rabbit"], 3);
            reach(&["pattern"], 4);
            rabbit.purge("jobs");
            reach(&["rabbit"], 0);
        });
        says("sqs", "no such queue");
        says("named", "no such queue");
        moto.run("fill");
        reach(&["sqs", "named"], 3);
        moto.run("purge");
        reach(&["sqs", "named"], 0);
    });
    assert!(!server.log().contains(PASSWORD) && !server.log().contains(&moto.secret));
}
