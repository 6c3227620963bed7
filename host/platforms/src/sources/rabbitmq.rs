//! RabbitMQ's queues, from its management API.

use serde::Deserialize;
use trimtab_core::Span;

use super::endpoint::Endpoint;
use super::queue::Broker;
use super::selector::Selector;
use crate::http::{HttpError, Method, StatusCode, off_the_loop};
use crate::{Clock, PlatformError};

const SERVER: &str = "RabbitMQ";
const COLUMNS: &str = "name,messages,messages_ready,messages_unacknowledged,message_stats";

pub struct RabbitMq(pub Endpoint);

pub struct Query {
    figure: fn(&Queue) -> Option<f64>,
    selector: Selector,
}

/// The counts are absent until the broker has first gathered them.
#[derive(Deserialize)]
struct Queue {
    name: String,
    messages: Option<f64>,
    messages_ready: Option<f64>,
    messages_unacknowledged: Option<f64>,
    #[serde(default)]
    message_stats: serde_json::Value,
}

impl Queue {
    /// A queue that has counts but has seen no such event has no rate for it.
    fn rate(&self, event: &str) -> Option<f64> {
        self.messages.map(|_| self.message_stats[event]["rate"].as_f64().unwrap_or(0.0))
    }
}

fn failure(why: &str) -> PlatformError {
    PlatformError::Uncertain(format!("{SERVER}: {why}"))
}

impl Broker for RabbitMq {
    type Query = Query;

    const FORMS: &str = r#"a query for RabbitMQ is messages, messages_ready, messages_unacknowledged, publish_rate or deliver_rate, with {queue="NAME"} or {queue=~"PATTERN"}, and perhaps vhost="NAME""#;

    fn parse(selector: Selector) -> Option<Query> {
        let figure: fn(&Queue) -> Option<f64> = match &*selector.name {
            "messages" => |queue| queue.messages,
            "messages_ready" => |queue| queue.messages_ready,
            "messages_unacknowledged" => |queue| queue.messages_unacknowledged,
            "publish_rate" => |queue| queue.rate("publish_details"),
            "deliver_rate" => |queue| queue.rate("deliver_get_details"),
            _ => return None,
        };
        // In a URL's path, these would lead elsewhere.
        let is_name = |label| !matches!(selector.exact(label), Some("" | "." | ".."));
        let is_known =
            |label| label == "queue" || (label == "vhost" && selector.exact(label).is_some());
        let is_sound = selector.labels().any(|label| label == "queue")
            && selector.labels().all(|label| is_known(label) && is_name(label));
        is_sound.then_some(Query { figure, selector })
    }

    async fn read(&self, Query { figure, selector }: &Query) -> Result<Vec<f64>, PlatformError> {
        let (vhost, name) = (selector.exact("vhost").unwrap_or("/"), selector.exact("queue"));
        let path: Vec<_> = ["api", "queues", vhost].into_iter().chain(name).collect();
        let reply = self.0.send(Method::GET, &path, |it| it.query(&[("columns", COLUMNS)])).await;
        let body = match reply.and_then(|reply| reply.success()) {
            Err(HttpError::Status(StatusCode::NOT_FOUND)) => {
                return Err(failure(
                    "it has no such queue or vhost, or `address` is not its management API",
                ));
            }
            body => body.map_err(|error| error.at(SERVER))?,
        };
        let is_one = name.is_some();
        let parse = move || match is_one {
            true => serde_json::from_slice(&body).map(|queue: Queue| vec![queue]),
            false => serde_json::from_slice(&body),
        };
        let mut queues = off_the_loop(parse).await.map_err(|_| {
            failure("its answer is not that of the management API: check `address`")
        })?;
        queues.retain(|queue| {
            selector.matches(|label| Some(if label == "queue" { &queue.name } else { vhost }))
        });
        let values = queues.iter().map(figure).collect::<Option<_>>();
        values.ok_or_else(|| failure("it has no statistics for the queue yet"))
    }

    fn clock(&self) -> Clock {
        self.0.clock
    }

    fn refresh(&self) -> Span {
        self.0.refresh()
    }
}
