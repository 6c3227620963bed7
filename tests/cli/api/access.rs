use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{SCALER, spec};
use crate::support::api::{Client, Controller, SHOP, policy};
use crate::support::{Scratch, in_repository};

#[test]
fn every_documented_route_refuses_no_token_and_too_low_a_role() {
    let controller = Controller::start(SHOP);
    let roles = ["view", "author", "operate", "admin"];
    let clients = roles.map(|role| controller.with_role(role));
    let nobody = Client { token: None, ..controller.admin.clone() };
    let stranger = Client { token: Some("trimtab_00".into()), ..nobody.clone() };

    let (document, mut walked) = (nobody.get("/openapi.json"), 0);
    for (template, methods) in document["paths"].as_object().unwrap() {
        let path = template.replace(['{', '}'], "");
        for (method, operation) in methods.as_object().unwrap() {
            let call = |client: &Client| {
                client.call(&method.to_uppercase(), &format!("{path}?unknown=1"), Value::Null)
            };
            call(&nobody).fails(401, "send a token");
            call(&stranger).fails(401, "unknown");
            let needed = roles.iter().position(|role| operation["x-role"] == *role).unwrap();
            assert!(method == "get" || needed > 0, "{method} {path} changes something");
            for client in &clients[..needed] {
                call(client).fails(403, "needs the role");
            }
            // Past the gate, it stops at the query, and so changes nothing.
            call(&clients[needed]).fails(400, "unknown");
            walked += 1;
        }
    }
    assert!(walked >= 37, "{walked}");
    nobody.call("GET", "/v1/nothing", Value::Null).fails(401, "");
    clients[0].call("GET", "/v1/nothing", Value::Null).fails(404, "no such route");
    clients[0].call("PATCH", SCALER, Value::Null).fails(405, "");
}

#[test]
fn an_author_changes_the_policy_and_nothing_else() {
    let controller = Controller::start(SHOP);
    let (author, before) = (controller.with_role("author"), controller.admin.get(SCALER));
    author.push("greedy", policy(1)).is(201);
    author.call("PUT", SCALER, before["spec"].clone()).fails(403, "operate");
    for key in ["max", "limits", "dry_run", "paused", "tick", "targets"] {
        for route in ["shadow", "promote"] {
            author
                .call("POST", &format!("{SCALER}/{route}"), json!({ "policy": "greedy", key: 1 }))
                .fails(400, key);
        }
    }
    let promote = json!({ "policy": "greedy", "settings": { "do": "huge-count" } });
    author.call("POST", &format!("{SCALER}/promote"), promote).is(200);
    let after = author.until(SCALER, |it| super::desired(it) != 2 && !super::desired(it).is_null());
    assert_eq!(super::desired(&after), 6);
    assert_eq!((&after["spec"], &after["limits"]), (&before["spec"], &before["limits"]));
}

#[test]
fn a_limited_token_sees_and_takes_nothing_of_others() {
    let controller = Controller::start(SHOP);
    let team = |name: &str, targets| {
        controller.client(json!({ "name": name, "role": "operate", "scalers": [format!("{name}-*")], "targets": targets }))
    };
    let (red, blue) = (team("red", json!(["lab/red-*", "lab/web"])), team("blue", json!([])));
    let events = red.watch("?ticks=true");

    red.call("GET", SCALER, Value::Null).fails(404, "no scaler `shop`");
    red.call("POST", "/v1/scalers", spec("other", "red-1")).fails(403, "other names");
    red.call("POST", "/v1/scalers", spec("red-1", "unclaimed")).fails(403, "token's targets");
    let taken = red.call("POST", "/v1/scalers", spec("red-1", "web")).fails(409, "another scaler");
    red.call("POST", "/v1/scalers", spec("red-1", "red-1")).is(201);
    controller.admin.call("PUT", &format!("{SCALER}/pause"), json!({})).is(200);

    blue.push("mine", policy(1)).is(201);
    red.push("mine", policy(2)).fails(403, "someone else");
    red.delete("/v1/policies/mine").fails(404, "no policy");
    red.call("POST", "/v1/scalers/red-1/shadow", json!({ "policy": "mine" }))
        .fails(422, "no policy");
    assert!(!red.column("/v1/policies", 1, "name").contains(&json!("mine")));

    assert_eq!(red.column("/v1/scalers", 1, "name"), ["red-1"]);
    assert_eq!(red.column("/v1/audit", 1, "action"), ["scaler.create"]);
    red.until("/v1/scalers/red-1", |it| !it["last_tick"].is_null());
    let metrics = red.call("GET", "/v1/metrics", Value::Null).text();
    controller.admin.delete("/v1/tokens/red").is(204);
    red.call("GET", "/v1/whoami", Value::Null).fails(401, "revoked");
    // This returns only because the stream ends with its token.
    let events = events();
    assert!(events.contains("scaler.create") && metrics.contains("red-1"), "{events}\n{metrics}");
    for text in [events, metrics, taken, controller.server.get("/metrics").1] {
        assert!(!text.contains("shop"), "{text}");
    }
}

#[test]
fn secrets_are_in_no_log_reply_or_journal() {
    let scratch = Scratch::new();
    scratch.write("secret", "hunter2");
    // A platform that answers every call with a refusal.
    let platform = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = platform.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in platform.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n");
        }
    });
    let config = format!(
        "platforms: {{ ray: {{ ray_serve: {{ address: 'http://{address}', token_file: secret }} }} }}\n\
         scalers: [{{ name: shop, policy: ray-serve, platform: ray, tick: 200ms, targets: [{{ name: a/b, max: 3 }}] }}]"
    );
    scratch.write("config.yaml", config);
    let controller = Controller::start_in(scratch, &[]);
    let (admin, viewer) = (&controller.admin, controller.with_role("view"));
    admin.until(SCALER, |it| it["health"] == "unreadable");

    let paths = [
        "status",
        "whoami",
        "tokens",
        "audit",
        "metrics",
        "scalers",
        "scalers/shop",
        "scalers/shop/explanation",
    ];
    let mut texts =
        paths.map(|path| admin.call("GET", &format!("/v1/{path}"), Value::Null).text()).to_vec();
    texts.push(controller.server.log());
    for file in ["journal.db", "journal.db-wal"] {
        texts.push(
            String::from_utf8_lossy(
                &std::fs::read(controller.scratch.path(&format!("data/{file}"))).unwrap(),
            )
            .into(),
        );
    }
    for secret in
        ["hunter2", &address, admin.token.as_ref().unwrap(), viewer.token.as_ref().unwrap()]
    {
        assert_eq!(texts.iter().position(|text| text.contains(secret)), None, "{secret}");
    }
    let file = std::fs::metadata(controller.scratch.path("data/admin-token")).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
}

#[test]
fn refusals_do_not_wait_for_the_body_and_a_token_has_a_rate() {
    let controller = Controller::start("api: { requests_per_second: 1 }");
    let status_of_head = |token: &str, length: u64| {
        let mut stream = std::net::TcpStream::connect(&controller.server.address).unwrap();
        let head =
            format!("Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}");
        write!(stream, "POST /v1/policies/p/versions HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
        let mut start = [0; 12];
        stream.read_exact(&mut start).unwrap();
        String::from_utf8_lossy(&start[9..]).into_owned()
    };
    assert_eq!(status_of_head("wrong", 1000), "401");
    assert_eq!(status_of_head(controller.admin.token.as_ref().unwrap(), 1 << 40), "413");

    let viewer = controller.with_role("view");
    let mut replies = (0..500).map(|_| viewer.call("GET", "/v1/whoami", Value::Null));
    assert_eq!(replies.find(|reply| reply.status == 429).unwrap().headers["retry-after"], "1");
    controller.admin.get("/v1/whoami");
}

#[test]
fn it_serves_tls() {
    let file = |name| {
        in_repository("host/platforms/src/http/localhost").join(name).to_str().unwrap().to_owned()
    };
    let scratch = Scratch::new();
    scratch.write("config.yaml", "scalers: []");
    let controller = Controller::start_in(
        scratch,
        &["--tls-cert", &file("certificate.pem"), "--tls-key", &file("key.pem")],
    );
    let authority =
        reqwest::Certificate::from_pem(&std::fs::read(file("ca.pem")).unwrap()).unwrap();
    let client = Client {
        http: Client::builder().tls_certs_only([authority]).build().unwrap(),
        ..controller.admin.clone()
    };
    assert!(client.url.starts_with("https://localhost:"));
    assert_eq!(client.get("/v1/whoami")["role"], "admin");
}

#[test]
fn a_source_can_be_kept_to_some_tokens() {
    let source = "{ redis: { address: 'redis://127.0.0.1:1', allow: { tokens: [red] } } }";
    let controller = Controller::start(&format!("{SHOP}\nsources: {{ queues: {source} }}"));
    let [red, blue] =
        ["red", "blue"].map(|name| controller.client(json!({ "name": name, "role": "operate" })));
    let reading = |key: &str| {
        let mut spec = spec("worker", "worker");
        let query = format!("length{{key='{key}'}}");
        spec["targets"][0]["metrics"] =
            json!([{ "name": "ongoing_requests", "source": "queues", "query": query }]);
        spec
    };
    blue.call("POST", "/v1/scalers", reading("mail")).fails(403, "`blue` is not in the `allow`");
    red.call("POST", "/v1/scalers", reading("mail")).is(201);

    let edit = |key| {
        let revision = blue.get("/v1/scalers/worker")["revision"].to_string();
        let request = blue.request("PUT", "/v1/scalers/worker").header("if-match", revision);
        crate::support::api::send(request.json(&reading(key)))
    };
    edit("mail").is(200);
    edit("payments").fails(403, "`allow`");
}
