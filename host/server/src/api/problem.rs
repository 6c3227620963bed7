//! Errors as the API tells them.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use trimtab_core::spec::Invalid;
use trimtab_core::text::shorten;
use trimtab_store::StoreError;

use super::types::{Code, Problem};

pub const MEDIA_TYPE: &str = "application/problem+json";
const MAX_DETAIL_BYTES: usize = 5000;

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Conflict | Self::InUse | Self::Full => StatusCode::CONFLICT,
            Self::Stale => StatusCode::PRECONDITION_FAILED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Invalid | Self::Refused => StatusCode::UNPROCESSABLE_ENTITY,
            Self::RevisionRequired => StatusCode::PRECONDITION_REQUIRED,
            Self::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl Problem {
    pub(crate) fn new(code: Code, detail: impl AsRef<str>) -> Self {
        let status = code.status();
        Self {
            title: status.canonical_reason().unwrap_or_default().into(),
            status: status.as_u16(),
            code,
            detail: shorten(detail.as_ref(), MAX_DETAIL_BYTES),
            path: None,
        }
    }

    /// Also for what the caller may not see.
    pub(crate) fn absent(what: &str, name: &str) -> Self {
        Self::new(Code::NotFound, format!("there is no {what} `{}`", shorten(name, 300)))
    }

    pub(crate) fn at(code: Code, invalid: Invalid) -> Self {
        Self { path: Some(shorten(&invalid.path, 500)), ..Self::new(code, invalid.to_string()) }
    }

    /// Blames a key of the request for something that it names and that does not exist.
    pub(crate) fn of_key(self, path: &str) -> Self {
        match self.code {
            Code::NotFound => Invalid::new(path, self.detail).into(),
            _ => self,
        }
    }

    pub(crate) fn bug() -> Self {
        Self::new(Code::Internal, "the request failed inside Trimtab; this is a bug")
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        Self::at(Code::Invalid, invalid)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self::new(Code::Unavailable, error.to_string())
    }
}

impl From<tokio::task::JoinError> for Problem {
    fn from(error: tokio::task::JoinError) -> Self {
        match error.is_cancelled() {
            true => Self::new(Code::Unavailable, "the controller is shutting down"),
            false => Self::bug(),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let headers = [(header::CONTENT_TYPE, MEDIA_TYPE)];
        let mut response = (self.code.status(), headers, axum::Json(&self)).into_response();
        let (name, value) = match self.code {
            Code::Unauthenticated => (header::WWW_AUTHENTICATE, "Bearer"),
            Code::RateLimited | Code::Unavailable => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
