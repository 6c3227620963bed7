//! Why a request failed, in our own words: those of the libraries and of servers hold addresses.

use std::error::Error;
use std::io;

use reqwest::StatusCode;
use rustls::CertificateError;
use trimtab_core::{Bytes, Span};

use crate::PlatformError;

/// Each message reads as a clause after the server's name and a colon.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HttpError {
    #[error("{0}")]
    Token(String),
    #[error("its host name does not resolve")]
    Dns,
    #[error("cannot connect ({0})")]
    Connect(io::ErrorKind),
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
        401 => "it wants a valid token: set `token_file` or `token_env`",
        403 => "it refused the token, or access",
        404 => "it has no such path: check `address`",
        429 => "it asks for fewer requests",
        502..=504 => "it is unavailable",
        _ => "it answered with an error",
    }
}

impl HttpError {
    pub(super) fn of(error: &reqwest::Error, timeout: Span) -> Self {
        if let Some(tls) = cause::<rustls::Error>(error) {
            Self::Tls(tls_advice(tls))
        } else if error.is_timeout() {
            Self::Timeout(timeout)
        } else if error.is_dns() {
            Self::Dns
        } else if error.is_connect() {
            Self::Connect(cause(error).map_or(io::ErrorKind::Other, io::Error::kind))
        } else {
            Self::Broken
        }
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

fn cause<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    // The `source` of an I/O error skips the error that it wraps.
    let inner = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &dyn Error),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), inner).find_map(|error| error.downcast_ref())
}

fn tls_advice(error: &rustls::Error) -> &'static str {
    use CertificateError::*;
    match error {
        rustls::Error::InvalidCertificate(why) => match why {
            UnknownIssuer => "its certificate is from an unknown authority: set `ca_file`",
            NotValidForName | NotValidForNameContext { .. } => {
                "its certificate is for another name"
            }
            Expired | ExpiredContext { .. } => "its certificate has expired",
            _ => "its certificate is not valid",
        },
        rustls::Error::InvalidMessage(_) => "it does not speak TLS: try http://",
        _ => "the handshake was refused",
    }
}
