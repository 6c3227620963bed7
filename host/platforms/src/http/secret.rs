//! A credential that the config names but does not hold.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::HeaderValue;
use trimtab_core::spec::{Invalid, require};

use crate::Connect;

const MAX_BYTES: u64 = 64 * 1024;

/// Where a bearer token is kept. Messages quote neither the place nor what is in it, because
/// people paste the token itself where its place should go.
#[derive(Clone)]
pub enum Token {
    File(PathBuf),
    Variable(String),
}

impl Token {
    /// From the keys `token_file` and `token_env`. It is read once now, to catch a typo early.
    pub fn configured(
        file: Option<&Path>,
        variable: Option<&str>,
        connect: Connect<'_>,
    ) -> Result<Option<Self>, Invalid> {
        Self::of(file.map(|file| connect.path(file)), variable)
    }

    /// The same, for a path that has been resolved.
    pub fn of(file: Option<PathBuf>, variable: Option<&str>) -> Result<Option<Self>, Invalid> {
        let (key, token) = match (file, variable) {
            (None, None) => return Ok(None),
            (Some(file), None) => ("token_file", Self::File(file)),
            (None, Some(name)) => ("token_env", Self::Variable(name.into())),
            (Some(_), Some(_)) => {
                return Err(Invalid::new("token_env", "set `token_file` or `token_env`, not both"));
            }
        };
        token.read().map_err(|why| Invalid::new(key, why))?;
        Ok(Some(token))
    }

    /// Reads it afresh, so that it can be rotated.
    pub(crate) async fn header(&self) -> Result<HeaderValue, String> {
        let token = self.clone();
        let read = tokio::task::spawn_blocking(move || token.read()).await;
        read.unwrap_or_else(|_| Err("reading the token was interrupted".into()))
    }

    /// As the value of an Authorization header. It blocks.
    pub fn read(&self) -> Result<HeaderValue, String> {
        let (place, token) = match self {
            Self::File(path) => ("the token file", read_secret(path)),
            Self::Variable(name) => (
                "the token's environment variable",
                std::env::var(name).map(String::into_bytes).or(Err("is not set".into())),
            ),
        };
        token.and_then(|token| bearer(&token)).map_err(|why| format!("{place} {why}"))
    }
}

/// An error reads as a clause after the file's name.
pub(crate) fn read_secret(path: &Path) -> Result<Vec<u8>, String> {
    trimtab_input::read_credential(path, MAX_BYTES).map_err(|_| match std::fs::File::open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => "does not exist".into(),
        Err(error) => format!("cannot be read: {}", error.kind()),
        Ok(_) => format!("is not a file of up to {MAX_BYTES} bytes"),
    })
}

/// Without the line end that editors add. Other spaces may be part of a password.
pub(crate) fn read_password(file: &Path, key: &str) -> Result<Vec<u8>, Invalid> {
    let mut secret =
        read_secret(file).map_err(|why| Invalid::new(key, format!("the file {why}")))?;
    while secret.pop_if(|last| b"\r\n".contains(last)).is_some() {}
    require(!secret.is_empty(), key, || "the file is empty".into())?;
    // UTF-16 is full of them, and a password in that would only ever be refused as wrong.
    require(!secret.contains(&0), key, || "the file has NUL bytes; save it as UTF-8".into())?;
    Ok(secret)
}

/// Where a password or a secret key is kept.
#[derive(Clone, Debug)]
pub(crate) struct Password {
    /// The config's key that names the place.
    key: String,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    File(PathBuf),
    Variable(String),
}

impl Password {
    /// From the keys `STEM_file` and `STEM_env`.
    pub fn of(
        stem: &str,
        file: Option<PathBuf>,
        variable: Option<&str>,
    ) -> Result<Option<Self>, Invalid> {
        let (file_key, variable_key) = (format!("{stem}_file"), format!("{stem}_env"));
        Ok(match (file, variable) {
            (None, None) => None,
            (Some(file), None) => Some(Self { key: file_key, place: Place::File(file) }),
            (None, Some(name)) => {
                Some(Self { key: variable_key, place: Place::Variable(name.into()) })
            }
            (Some(_), Some(_)) => {
                let why = format!("set one of `{file_key}` and `{variable_key}`");
                return Err(Invalid::new(variable_key, why));
            }
        })
    }

    /// It blocks.
    pub fn read(&self) -> Result<Vec<u8>, Invalid> {
        match &self.place {
            Place::File(file) => read_password(file, &self.key),
            Place::Variable(name) => std::env::var(name)
                .map(String::into_bytes)
                .map_err(|_| Invalid::new(&self.key, "the variable is not set")),
        }
    }

    pub fn read_text(&self) -> Result<String, Invalid> {
        String::from_utf8(self.read()?).map_err(|_| Invalid::new(&self.key, "it is not UTF-8"))
    }
}

/// The Authorization header for the keys `username`, `password_file` and `password_env`.
pub fn basic(
    username: Option<&str>,
    file: Option<&Path>,
    variable: Option<&str>,
) -> Result<Option<HeaderValue>, Invalid> {
    let password = Password::of("password", file.map(Into::into), variable)?;
    let (name, password) = match (username, password) {
        (None, None) => return Ok(None),
        (Some(name), Some(password)) => (name, password.read()?),
        (None, Some(password)) => return Err(Invalid::new(password.key, "it needs a `username`")),
        (Some(_), None) => {
            return Err(Invalid::new("username", "set one of `password_file` and `password_env`"));
        }
    };
    require(!name.contains(':'), "username", || "a user's name cannot hold a `:`".into())?;
    Ok(Some(basic_header(name, &password)))
}

pub fn basic_header(name: &str, password: &[u8]) -> HeaderValue {
    let encoded = BASE64_STANDARD.encode([name.as_bytes(), b":", password].concat());
    let mut header = HeaderValue::try_from(format!("Basic {encoded}")).expect("base64 is ASCII");
    header.set_sensitive(true);
    header
}

/// An error reads as a clause after the token's place, and does not quote the token.
pub fn bearer(token: &[u8]) -> Result<HeaderValue, String> {
    let token = token.trim_ascii();
    if token.is_empty() {
        return Err("is empty".into());
    }
    let header = HeaderValue::from_bytes(&[b"Bearer ", token].concat()).ok();
    let header = header.filter(|_| token.iter().all(u8::is_ascii_graphic));
    let mut header = header.ok_or("must hold the token alone, as one word of ASCII")?;
    header.set_sensitive(true);
    Ok(header)
}
