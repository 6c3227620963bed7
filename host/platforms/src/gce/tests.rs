//! Credentials, against a token service and an API on loopback.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, from_value, json};
use trimtab_core::spec::Invalid;

use super::{Api, ApiRequest, GceConfig, Google};
use crate::Connect;
use crate::http::Method;
use crate::testing::{connect, serve};

const PRIVATE_KEY: &str = include_str!("test-key/key.pem");

fn key(account: &str, token_uri: &str) -> Value {
    json!({ "type": "service_account", "client_email": account, "private_key": PRIVATE_KEY, "token_uri": token_uri })
}

fn google(folder: &Path, mut config: Value) -> Result<Google, Invalid> {
    (config["project"], config["cluster"], config["pools"]) = ("p".into(), "c".into(), json!({}));
    from_value::<GceConfig>(config).unwrap().api(Connect { folder, ..connect() })
}

/// Gives every account but `revoked` its own name as a token, and echoes a request's token.
async fn serve_google(claims: Arc<Mutex<Vec<Value>>>) -> String {
    let grant = move |form: String| async move {
        let form = percent_encoding::percent_decode_str(&form).decode_utf8().unwrap();
        let assertion = form.split_once("assertion=").unwrap().1;
        let claim = BASE64_URL_SAFE.decode(assertion.split('.').nth(1).unwrap()).unwrap();
        let claim: Value = serde_json::from_slice(&claim).unwrap();
        claims.lock().push(claim.clone());
        match claim["iss"] == "revoked" {
            true => Err(StatusCode::BAD_REQUEST),
            false => Ok(Json(json!({ "access_token": claim["iss"], "expires_in": 3600 }))),
        }
    };
    let echo = async |headers: HeaderMap| headers["authorization"].as_bytes().to_vec();
    let port = serve(Router::new().route("/token", post(grant)).fallback(echo)).await;
    format!("http://127.0.0.1:{port}")
}

#[tokio::test]
async fn a_key_is_traded_once_for_a_token_and_can_be_rotated() {
    let (claims, folder) = (Arc::<Mutex<Vec<Value>>>::default(), tempfile::tempdir().unwrap());
    let address = serve_google(claims.clone()).await;
    let save = |account| {
        // As a Windows editor saves it.
        let text = format!("\u{feff}{:#}", key(account, &format!("{address}/token")));
        std::fs::write(folder.path().join("key.json"), text.replace('\n', "\r\n")).unwrap();
    };
    save("first");
    let config = json!({ "address": address, "service_account_file": "key.json" });
    let api = google(folder.path(), config).unwrap();
    let sent = async || {
        let request = ApiRequest { method: Method::GET, path: vec![], query: vec![], body: None };
        let reply = api.send(request).await.map_err(|error| error.to_string())?;
        Ok::<_, String>(String::from_utf8(reply.body).unwrap())
    };
    let after_a_while = async || {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(6)).await;
        tokio::time::resume();
        sent().await
    };

    assert_eq!(join_all((0..8).map(|_| sent())).await, vec![Ok("Bearer first".to_owned()); 8]);
    assert_eq!(after_a_while().await.unwrap(), "Bearer first");
    let scopes = Vec::from_iter(claims.lock().iter().map(|claim| claim["scope"].clone()));
    assert_eq!(scopes, ["https://www.googleapis.com/auth/compute"]);

    save("revoked");
    assert!(after_a_while().await.unwrap_err().contains("got no access token"));
    save("second");
    assert_eq!(after_a_while().await.unwrap(), "Bearer second");
}

#[test]
fn a_bad_key_is_refused_without_being_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let with = |field: &str, value: Value| {
        let mut key = key("account", "http://127.0.0.1:1/token");
        key[field] = value;
        key.to_string()
    };
    for (text, words) in [
        (PRIVATE_KEY.to_owned(), "JSON key"),
        (with("type", "authorized_user".into()), "JSON key"),
        (with("token_uri", "not a URL".into()), "`token_uri`"),
        (with("token_uri", "http://tokens.invalid/".into()), "`token_uri`"),
        (with("private_key", PRIVATE_KEY[..200].into()), "`private_key`"),
        (with("client_email", json!([PRIVATE_KEY])), "`client_email`"),
    ] {
        std::fs::write(folder.path().join("key.json"), text).unwrap();
        let config = json!({ "address": "http://127.0.0.1:1", "service_account_file": "key.json" });
        let Invalid { path, message } = google(folder.path(), config).err().unwrap();
        assert_eq!(path, "service_account_file");
        assert!(message.contains(words) && !message.contains(&PRIVATE_KEY[30..50]), "{message}");
    }
}

#[test]
fn the_config_names_exactly_one_credential() {
    for (mut config, blamed) in [
        (json!({}), "service_account_file"),
        (json!({ "machine_identity": false }), "service_account_file"),
        (json!({ "machine_identity": true, "token_env": "TOKEN" }), "token_env"),
        (json!({ "machine_identity": true, "service_account_file": "key" }), "machine_identity"),
    ] {
        config["address"] = "http://127.0.0.1:1".into();
        assert_eq!(google(Path::new(""), config).err().unwrap().path, blamed);
    }
}
