//! The queues of Amazon SQS, through its JSON protocol.

use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use trimtab_core::Span;

use super::endpoint::Endpoint;
use super::queue::Broker;
use super::selector::Selector;
use crate::http::{HttpError, Method};
use crate::{Clock, PlatformError};

const SERVER: &str = "SQS";
/// Each `state` of a message, and the attribute that counts those.
const STATES: [(&str, &str); 3] = [
    ("visible", "ApproximateNumberOfMessages"),
    ("in_flight", "ApproximateNumberOfMessagesNotVisible"),
    ("delayed", "ApproximateNumberOfMessagesDelayed"),
];

pub struct Sqs(pub Endpoint);

pub struct Query {
    queue: String,
    account: Option<String>,
    attributes: Vec<&'static str>,
}

fn failure(why: &str) -> PlatformError {
    PlatformError::Uncertain(format!("{SERVER}: {why}"))
}

fn not_the_api() -> PlatformError {
    failure("its answer is not that of the SQS API: check `address`")
}

impl Sqs {
    async fn call(&self, action: &str, input: Value) -> Result<Value, PlatformError> {
        let reply = self.0.send(Method::POST, &[], |request| {
            request
                .header(CONTENT_TYPE, "application/x-amz-json-1.0")
                .header("x-amz-target", format!("AmazonSQS.{action}"))
                .body(input.to_string())
        });
        let reply = reply.await.map_err(|error| error.at(SERVER))?;
        let output: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let error = output["__type"].as_str().unwrap_or_default();
        if reply.status.is_success() {
            Ok(output)
        } else if error.ends_with("QueueDoesNotExist") || error.ends_with("NonExistentQueue") {
            Err(failure("it has no such queue in this region, or the credentials may not see it"))
        } else if ["AccessDenied", "Signature", "Token"].iter().any(|it| error.contains(it)) {
            Err(HttpError::AwsRefused.at(SERVER))
        } else {
            Err(HttpError::Status(reply.status).at(SERVER))
        }
    }
}

impl Broker for Sqs {
    type Query = Query;

    const FORMS: &str = r#"a query for SQS is messages{queue="NAME"}, perhaps with account="ID" and a test of `state`, which is visible, in_flight or delayed"#;

    fn parse(selector: Selector) -> Option<Query> {
        let is_plain = |text: &&str| {
            text.starts_with(|c: char| c != '.')
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_sound = |label| match label {
            "queue" | "account" => selector.exact(label).filter(is_plain).is_some(),
            other => other == "state",
        };
        let tests_state = selector.labels().any(|label| label == "state");
        let is_counted = |state: &'static str| match tests_state {
            true => selector.matches(|label| {
                selector.exact(label).filter(|_| label != "state").or(Some(state))
            }),
            // No replica can take a delayed message yet.
            false => state != "delayed",
        };
        let counted = STATES.into_iter().filter(|(state, _)| is_counted(state));
        let query = Query {
            queue: selector.exact("queue")?.into(),
            account: selector.exact("account").map(Into::into),
            attributes: counted.map(|(_, attribute)| attribute).collect(),
        };
        (selector.name == "messages"
            && selector.labels().all(is_sound)
            && !query.attributes.is_empty())
        .then_some(query)
    }

    async fn read(&self, query: &Query) -> Result<Vec<f64>, PlatformError> {
        // The URL only names the queue: every request goes to the source's own address.
        let url: Value = match &query.account {
            Some(account) => self.0.address().join(&[account, &query.queue]).as_str().into(),
            None => {
                let found = self.call("GetQueueUrl", json!({ "QueueName": query.queue })).await?;
                found.get("QueueUrl").cloned().ok_or_else(not_the_api)?
            }
        };
        let input = json!({ "QueueUrl": url, "AttributeNames": query.attributes });
        let output = self.call("GetQueueAttributes", input).await?;
        let count = |name: &&str| output["Attributes"][name].as_str()?.parse::<f64>().ok();
        let total = query.attributes.iter().map(count).sum::<Option<f64>>();
        Ok(vec![total.ok_or_else(not_the_api)?])
    }

    fn clock(&self) -> Clock {
        self.0.clock
    }

    fn refresh(&self) -> Span {
        self.0.refresh()
    }
}
