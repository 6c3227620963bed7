//! KEDA's triggers for Redis, RabbitMQ and SQS, as queries for our own sources.

use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde_json::{Value, json};
use trimtab_core::spec::Across;

use super::trigger::Measured;
use crate::field::Field;
use crate::reading::{Reading, Source};
use crate::{PLACEHOLDER, Result};

pub fn read<'a>(kind: &str, metadata: &Field<'a>) -> Result<Measured<'a>> {
    match kind {
        "redis" => redis_list(metadata),
        "redis-streams" => redis_stream(metadata),
        "rabbitmq" => rabbitmq(metadata),
        _ => sqs(metadata),
    }
}

fn quoted(field: &Field<'_>) -> Result<Value> {
    field.required().map(Value::from)
}

/// For an address that KEDA takes from a Secret or from the workload's environment.
fn unknown_address(kind: &'static str, form: &str, metadata: &Field<'_>) -> Source {
    let is_address = |key: &&str| ["address", "host", "port"].iter().any(|it| key.starts_with(it));
    metadata.keys().filter(is_address).for_each(|key| metadata.get(key).skip());
    metadata.change("the address is not in the input, so the source's is a placeholder: fill it in, or import with --through-keda");
    let source = Source::new(kind, &form.replace("HOST", &format!("{PLACEHOLDER}.invalid")));
    Source { owner: Some(metadata.title()), ..source }
}

fn redis(metadata: &Field<'_>) -> Result<Source> {
    let scheme = if metadata.get("enableTLS").flag(false)? { "rediss" } else { "redis" };
    let database = metadata.get("databaseIndex").count()?.unwrap_or(0);
    let apart = metadata.get("host").text()?.zip(metadata.get("port").text()?);
    let server =
        metadata.get("address").text()?.or(apart.map(|(host, port)| format!("{host}:{port}")));
    Ok(match server.filter(|server| !server.contains(['@', '/'])) {
        Some(server) => Source::new("redis", &format!("{scheme}://{server}/{database}")),
        None => unknown_address("redis", &format!("{scheme}://HOST:6379/{database}"), metadata),
    })
}

fn redis_list<'a>(metadata: &Field<'a>) -> Result<Measured<'a>> {
    let query = format!("length{{key={}}}", quoted(&metadata.get("listName"))?);
    let reading = Reading::of(redis(metadata)?, query);
    Ok(Measured::new(reading, metadata, ["listLength", "activationListLength"], Some(5.0)))
}

fn redis_stream<'a>(metadata: &Field<'a>) -> Result<Measured<'a>> {
    let (key, group) = (quoted(&metadata.get("stream"))?, metadata.get("consumerGroup").text()?);
    let by_lag = metadata.get("lagCount").number()?.is_some_and(|count| count > 0.0);
    let (query, goal) = match group.map(Value::from) {
        None => (format!("stream_length{{key={key}}}"), "streamLength"),
        Some(group) if by_lag => (format!("stream_lag{{key={key}, group={group}}}"), "lagCount"),
        Some(group) => {
            (format!("stream_pending{{key={key}, group={group}}}"), "pendingEntriesCount")
        }
    };
    for other in
        ["streamLength", "lagCount", "pendingEntriesCount"].into_iter().filter(|it| *it != goal)
    {
        metadata.get(other).ignore(&format!("KEDA goes by `{goal}` here"));
    }
    let reading = Reading::of(redis(metadata)?, query);
    Ok(Measured::new(reading, metadata, [goal, "activationLagCount"], Some(5.0)))
}

/// What our source calls the figure of this `mode`.
pub fn rabbitmq_figure(mode: Option<&str>) -> Option<&'static str> {
    match mode {
        None | Some("QueueLength") => Some("messages"),
        Some("MessageRate") => Some("publish_rate"),
        Some(_) => None,
    }
}

fn rabbitmq<'a>(metadata: &Field<'a>) -> Result<Measured<'a>> {
    // It may hold a password, so no message quotes it.
    let host = metadata.get("host").value.as_str().and_then(|it| Url::parse(it.trim()).ok());
    let host = host.filter(Url::has_host);
    let by_pattern = metadata.get("useRegex").flag(false)?;
    let is_http = match (metadata.get("protocol").text()?.as_deref(), &host) {
        (Some("http"), _) => true,
        (Some("amqp"), _) => false,
        (_, Some(host)) => host.scheme().starts_with("http"),
        _ => by_pattern,
    };
    let (source, path_vhost) = rabbitmq_api(metadata, host)?;
    let vhost = metadata.get("vhostName").text()?.or(path_vhost).filter(|it| it != "/");
    let vhost = vhost.map_or(String::new(), |name| format!(", vhost={}", Value::from(name)));
    let name = metadata.get("queueName").required()?;
    let (labels, across) = if by_pattern {
        let operation = metadata.get("operation");
        let across = match operation.text()?.as_deref() {
            None | Some("sum") => Across::Sum,
            Some("avg") => Across::Mean,
            Some("max") => Across::Max,
            Some(_) => return Err(operation.expected("sum, avg or max")),
        };
        metadata.get("pageSize").ignore("every queue that matches is read");
        // RabbitMQ looks for the pattern anywhere in a name.
        (format!("{{queue=~{}{vhost}}}", Value::from(format!(".*(?:{name}).*"))), Some(across))
    } else {
        (format!("{{queue={}{vhost}}}", Value::from(name)), None)
    };
    let reading = |figure: &str| {
        let mut reading = Reading::of(source.clone(), format!("{figure}{labels}"));
        reading.metric.across = across;
        reading
    };
    // Over AMQP, a queue tells only of the messages that are ready.
    let only_ready = metadata.get("excludeUnacknowledged").flag(false)? || !is_http;
    let length = reading(if only_ready { "messages_ready" } else { "messages" });
    let goal = if metadata.get("queueLength").is_set() { "queueLength" } else { "value" };
    let keys = [goal, "activationValue"];
    Ok(match rabbitmq_figure(metadata.get("mode").text()?.as_deref()) {
        Some(rate @ "publish_rate") => Measured {
            also_wakes: Some(length),
            ..Measured::new(reading(rate), metadata, keys, None)
        },
        _ => Measured::new(length, metadata, keys, Some(20.0)),
    })
}

/// The management API that goes with KEDA's `host`, and the vhost in that one's path.
fn rabbitmq_api(metadata: &Field<'_>, host: Option<Url>) -> Result<(Source, Option<String>)> {
    let Some(host) = host else {
        metadata.change("if the address names a vhost, add `vhost` to the query. Over http KEDA counts `messages`, and over amqp `messages_ready`");
        return Ok((unknown_address("rabbitmq", "http://HOST:15672", metadata), None));
    };
    let name = host.host_str().unwrap_or_default();
    let (prefix, vhost) = host.path().rsplit_once('/').unwrap_or_default();
    let address = match host.scheme() {
        "amqp" => format!("http://{name}:15672"),
        "amqps" => format!("https://{name}:15671"),
        _ => host.origin().ascii_serialization() + prefix.trim_end_matches('/'),
    };
    metadata.get("host").change(format!(
        "the source reads the management API, taken to be at {address}: give it a `username` and \
         `password_file` with the `monitoring` tag, or import with --through-keda"
    ));
    let vhost = percent_decode_str(vhost).decode_utf8_lossy();
    let source =
        Source { owner: Some(metadata.namespace().into()), ..Source::new("rabbitmq", &address) };
    Ok((source, (!vhost.is_empty()).then(|| vhost.into())))
}

fn sqs<'a>(metadata: &Field<'a>) -> Result<Measured<'a>> {
    let (written, region) = (metadata.get("queueURL").required()?, metadata.get("awsRegion"));
    let url = Url::parse(&written).ok();
    let in_host =
        url.as_ref().and_then(|url| url.host_str()?.strip_prefix("sqs.")?.split('.').next());
    let region = region.text()?.or(in_host.map(Into::into)).ok_or_else(|| region.absent())?;
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let address =
        metadata.get("awsEndpoint").text()?.unwrap_or(format!("https://sqs.{region}.{domain}"));
    let mut source = Source::new("sqs", &address);
    source.config["aws"] = json!({ "region": region });

    let path = url.as_ref().map_or(&*written, |url| url.path().trim_matches('/'));
    let mut labels = match Vec::from_iter(path.split('/'))[..] {
        [.., account, queue] => format!("queue={}, account={}", json!(queue), json!(account)),
        _ => format!("queue={}", json!(path)),
    };
    labels += match (
        metadata.get("scaleOnInFlight").flag(true)?,
        metadata.get("scaleOnDelayed").flag(false)?,
    ) {
        (true, false) => "",
        (true, true) => r#", state=~"visible|in_flight|delayed""#,
        (false, false) => r#", state="visible""#,
        (false, true) => r#", state=~"visible|delayed""#,
    };
    let reading = Reading::of(source, format!("messages{{{labels}}}"));
    Ok(Measured::new(reading, metadata, ["queueLength", "activationQueueLength"], Some(5.0)))
}
