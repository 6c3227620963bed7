//! Why a request failed, in our own words: those of the libraries and of servers hold addresses.

use std::error::Error;
use std::io;

use reqwest::StatusCode;
use rustls::{AlertDescription, CertificateError};
use trimtab_core::{Bytes, Span};

use crate::PlatformError;

/// Each message reads as a clause after the server's name and a colon.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HttpError {
    #[error("{0}")]
    Token(String),
    #[error(
        "found no AWS credentials that work: give the pod an IAM role, or set `aws.access_key_id`"
    )]
    AwsCredentials,
    #[error("AWS refused the request: check the credentials, their IAM policy and `aws.region`")]
    AwsRefused,
    #[error("its host name does not resolve")]
    Dns,
    #[error("cannot connect ({0})")]
    Connect(io::ErrorKind),
    #[error("the proxy: {0}")]
    Proxy(Box<HttpError>),
    #[error("the proxy wants valid credentials: put them in its URL")]
    ProxyCredentials,
    #[error("the proxy would not connect to it: allow it there, or add it to NO_PROXY")]
    ProxyRefused,
    #[error("TLS failed: its certificate is from an unknown authority: set `ca_file`")]
    UnknownAuthority,
    #[error("TLS failed: it does not speak TLS: try http://")]
    NotTls,
    #[error("TLS failed: {0}")]
    Tls(&'static str),
    #[error("no answer within {0}")]
    Timeout(Span),
    #[error("the connection broke, or the answer was not HTTP")]
    Broken,
    #[error("its answer is over the limit of {0}")]
    TooLarge(Bytes),
    #[error("{} (HTTP {})", meaning(*.0), .0.as_u16())]
    Status(StatusCode),
    #[error("its answer is not the expected JSON, at line {line}, column {column}")]
    Json { line: usize, column: usize },
}

fn meaning(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "it redirects, and redirects are not followed: set `address` to the final one",
        401 => "it wants a valid token or password: check its credentials, such as `token_file`",
        403 => "it refused the token, or access",
        404 => "it has no such path: check `address`",
        407 => "the proxy wants valid credentials: put them in its URL",
        429 => "it asks for fewer requests",
        502..=504 => "it is unavailable",
        _ => "it answered with an error",
    }
}

impl HttpError {
    /// Why a client that is built on hyper got no answer. With a proxy, that is what it dials.
    pub fn of(error: &(dyn Error + 'static), proxied: bool) -> Self {
        // hyper-util does not export the types of these errors.
        let says = |start: &str| causes(error).any(|it| it.to_string().starts_with(start));
        let dialling = if let Some(tls) = cause(error) {
            return Self::of_tls(tls);
        } else if says("dns error") {
            Self::Dns
        } else if says("tcp ") {
            Self::Connect(cause(error).map_or(io::ErrorKind::Other, io::Error::kind))
        } else if says("tunnel error: proxy authorization") {
            return Self::ProxyCredentials;
        } else if says("tunnel error") {
            return Self::ProxyRefused;
        } else {
            return Self::Broken;
        };
        if proxied { Self::Proxy(dialling.into()) } else { dialling }
    }

    fn of_tls(error: &rustls::Error) -> Self {
        use AlertDescription::{
            BadCertificate, CertificateExpired, CertificateRequired, UnknownCA,
        };
        use CertificateError::*;
        Self::Tls(match error {
            rustls::Error::InvalidCertificate(why) => match why {
                // An authority that was made again has the same name, and another key.
                UnknownIssuer | BadSignature => return Self::UnknownAuthority,
                NotValidForName | NotValidForNameContext { .. } => {
                    "its certificate is for another name"
                }
                Expired | ExpiredContext { .. } => "its certificate has expired",
                _ => "its certificate is not valid",
            },
            rustls::Error::AlertReceived(
                BadCertificate | CertificateExpired | CertificateRequired | UnknownCA,
            ) => "it wants a valid client certificate",
            rustls::Error::InvalidMessage(_) => return Self::NotTls,
            _ => "the handshake was refused",
        })
    }

    /// As a failure of `server`, a name such as "Ray's dashboard".
    pub fn at(&self, server: &str) -> PlatformError {
        let message = format!("{server}: {self}");
        match self {
            Self::Status(StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => {
                PlatformError::Uncertain(message)
            }
            Self::Status(status) if !status.is_server_error() => PlatformError::Refused(message),
            _ => PlatformError::Uncertain(message),
        }
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    // The `source` of an I/O error skips the error that it wraps.
    let inner = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &dyn Error),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), inner)
}

fn cause<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    causes(error).find_map(|error| error.downcast_ref())
}
