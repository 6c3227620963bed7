//! A source's server, with the credentials that it wants.

use std::sync::Arc;

use reqwest::RequestBuilder;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use trimtab_core::spec::{Invalid, require, require_span};
use trimtab_core::{Bytes, Span};

use super::EndpointConfig;
use crate::http::{
    self, AwsSigner, Client, ClientCertificate, HttpError, Method, Reply, Token, off_the_loop,
    read_password,
};
use crate::shared_fetch::SharedFetch;
use crate::{Clock, Connect};

const MAX_ANSWER: Bytes = Bytes::mib(16);

pub struct Endpoint {
    /// With its paths resolved.
    config: Arc<EndpointConfig>,
    client: Client,
    pub clock: Clock,
}

impl Endpoint {
    /// Every secret is read once now, to catch a typo early. `aws_service` is what AWS calls a
    /// server of this kind, if it has one.
    pub fn new(
        written: &EndpointConfig,
        aws_service: Option<&str>,
        connect: Connect<'_>,
    ) -> Result<Self, Invalid> {
        require_span(written.refresh, Span(100), Span::minutes(1), "refresh")?;
        let token = Token::configured(
            written.token_file.as_deref(),
            written.token_env.as_deref(),
            connect,
        )?;
        let mut config = written.clone();
        let EndpointConfig { password_file, ca_file, cert_file, key_file, header_files, .. } =
            &mut config;
        let files = [password_file, ca_file, cert_file, key_file].into_iter().flatten();
        files.chain(header_files.values_mut()).for_each(|file| *file = connect.path(file));

        let authorizes = headers(&config)?.contains_key(header::AUTHORIZATION);
        let key = if config.token_file.is_some() { "token_file" } else { "token_env" };
        require(token.is_none() || !authorizes, key, || {
            "use one of a token, `username` and an Authorization header".into()
        })?;
        let has_other_credentials = authorizes || token.is_some();
        let mut client = client(&config, token)?;
        if let Some(aws) = &config.aws {
            let service = aws_service.ok_or_else(|| {
                Invalid::new("aws", "only `prometheus` and `sqs` sources have it")
            })?;
            require(!has_other_credentials, "aws", || {
                "a signed request has no token, `username` or Authorization header".into()
            })?;
            let signer = AwsSigner::new(aws, service, connect);
            client = client.signing(signer.map_err(|invalid| invalid.within("aws"))?);
        }
        Ok(Self { config: config.into(), client, clock: connect.clock })
    }

    pub fn shared_fetch<T: Send + Sync + 'static>(&self) -> SharedFetch<T> {
        SharedFetch::new(self.config.refresh.into())
    }

    pub fn address(&self) -> &http::Address {
        &self.config.address
    }

    pub fn refresh(&self) -> Span {
        self.config.refresh
    }

    pub fn timeout(&self) -> Span {
        self.config.timeout
    }

    /// The page at the address itself.
    pub async fn page(&self, accept: &'static str) -> Result<Vec<u8>, HttpError> {
        self.send(Method::GET, &[], |it| it.header(header::ACCEPT, accept)).await?.success()
    }

    pub async fn send(
        &self,
        method: Method,
        path: &[&str],
        shape: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Reply, HttpError> {
        let config = self.config.clone();
        let headers = off_the_loop(move || headers(&config)).await;
        let headers = headers.map_err(|invalid| HttpError::Token(invalid.to_string()))?;
        let shape = |request| shape(request).query(&self.config.params).headers(headers);
        self.client.send(method, path, shape).await
    }
}

fn client(config: &EndpointConfig, token: Option<Token>) -> Result<Client, Invalid> {
    let certificate = match (config.cert_file.clone(), config.key_file.clone()) {
        (None, None) => None,
        (Some(cert_file), Some(key_file)) => Some(ClientCertificate { cert_file, key_file }),
        (Some(_), None) => return Err(Invalid::new("cert_file", "it needs a `key_file`")),
        (None, Some(_)) => return Err(Invalid::new("key_file", "it needs a `cert_file`")),
    };
    let ca_file = config.ca_file.as_deref();
    let options = http::Options { token, ca_file, timeout: config.timeout, limit: MAX_ANSWER };
    Client::identified(&config.address, options, certificate)
}

fn headers(config: &EndpointConfig) -> Result<HeaderMap, Invalid> {
    let mut headers = HeaderMap::new();
    let mut add = |key: &str, name: &str, value: &[u8]| {
        let name = HeaderName::try_from(name)
            .map_err(|_| Invalid::new(key, "it is not a header's name"))?;
        let mut value = HeaderValue::from_bytes(value.trim_ascii())
            .map_err(|_| Invalid::new(key, "a header's value is one line of text"))?;
        value.set_sensitive(true);
        let earlier = headers.try_insert(&name, value);
        require(matches!(earlier, Ok(None)), key, || format!("the header `{name}` is set twice"))
    };
    for (name, value) in &config.headers {
        add(&format!("headers.{name}"), name, value.as_bytes())?;
    }
    for (name, file) in &config.header_files {
        let key = format!("header_files.{name}");
        add(&key, name, &read_password(file, &key)?)?;
    }
    let EndpointConfig { username, password_file, password_env, .. } = config;
    let basic = http::basic(username.as_deref(), password_file.as_deref(), password_env.as_deref());
    if let Some(basic) = basic? {
        add("username", "authorization", basic.as_bytes())?;
    }
    Ok(headers)
}
