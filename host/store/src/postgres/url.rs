//! A `postgres://` URL, read as libpq reads it. Nothing here ever quotes one.

use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::tls::TlsOptions;
use crate::{Result, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Shown without its credentials and options.
#[derive(Clone)]
pub struct Url(String);

impl Url {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub(super) fn parse(&self) -> Result<(Config, TlsOptions)> {
        self.parse_with(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }

    fn parse_with(
        &self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(Config, TlsOptions)> {
        let invalid = |why: &str| StoreError::Url(why.into());
        let rest = self.0.strip_prefix("postgres://").or(self.0.strip_prefix("postgresql://"));
        let rest =
            rest.ok_or_else(|| invalid("it must start with postgres:// or postgresql://"))?;
        let (credentials, place) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        // Otherwise part of a password would pass for a name, and be shown.
        if place.contains('@') || credentials.contains('?') {
            return Err(invalid("write `@` as %40 and `?` as %3F in a name, password or option"));
        }
        let (place, options) = place.split_once('?').unwrap_or((place, ""));

        let mut tls = TlsOptions {
            mode: variable("PGSSLMODE"),
            root: variable("PGSSLROOTCERT"),
            certificate: variable("PGSSLCERT"),
            key: variable("PGSSLKEY"),
        };
        let mut others = Vec::new();
        for option in options.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match name {
                "sslmode" => tls.mode = value,
                "sslrootcert" => tls.root = value,
                "sslcert" => tls.certificate = value,
                "sslkey" => tls.key = value,
                _ => others.push(option),
            }
        }
        let mut config: Config = format!("postgres://{credentials}{place}?{}", others.join("&"))
            .parse()
            .map_err(|error| invalid(&super::explain(&error)))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host"));
        }
        if let (None, Some(user)) = (config.get_user(), variable("PGUSER")) {
            config.user(user);
        }
        if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("trimtab");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        // Idle connections then outlast the firewalls that forget them.
        config.keepalives_idle(config.get_keepalives_idle().min(Duration::from_secs(60)));
        Ok((config, tls))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok((config, _)) = self.parse() else { return f.write_str("(an invalid URL)") };
        let ports = config.get_ports();
        let hosts = config.get_hosts().iter().enumerate().map(|(index, host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        });
        let database = config.get_dbname().unwrap_or_default();
        write!(f, "postgres://{}/{database}", hosts.collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_url_goes_before_the_environment() {
        let read = |text| {
            let (config, tls) = Url::new(text).parse_with(|name| Some(name.into())).unwrap();
            (config.get_password().unwrap().to_vec(), tls.mode.unwrap(), tls.root.unwrap())
        };
        assert_eq!(
            read("postgres://u:a%40/b@localhost/d?sslmode=verify-full&sslrootcert=%2Fca.pem"),
            (b"a@/b".into(), "verify-full".into(), "/ca.pem".into())
        );
        assert_eq!(
            read("postgresql://u@localhost"),
            (b"PGPASSWORD".into(), "PGSSLMODE".into(), "PGSSLROOTCERT".into())
        );
    }

    #[test]
    fn a_password_stays_hidden_whatever_follows_it() {
        let parts = "localhost [::1] : 5432 / d ? & = % %2F @ , é sslmode sslkey port host # [";
        let (parts, mut random) = (Vec::from_iter(parts.split(' ')), StdRng::seed_from_u64(0));
        for length in (0..10).cycle().take(20_000) {
            let rest: String = (0..length).map(|_| *parts.choose(&mut random).unwrap()).collect();
            let url = Url::new(&format!("postgres://u:secret@{rest}"));
            assert!(!format!("{url} {:?}", url.parse().err()).contains("secret"), "{rest}");
        }
    }

    #[test]
    fn no_part_of_a_password_is_shown() {
        for text in [
            "postgres://u:secret@localhost/d",
            "postgres://u:a@secret@localhost/d",
            "postgres://localhost/d?password=secret",
            "postgres://localhost/d?password=a@secret",
            "postgres://u:secret/d",
            "postgres://u:secret@localhost/d?colour=red",
            "postgress://u:secret@localhost/d",
            "host=localhost password=secret",
        ] {
            let url = Url::new(text);
            let shown = format!("{url} {:?} {:?}", crate::Location::from(text), url.parse().err());
            assert!(!shown.contains("secret"), "{shown}");
        }
        assert_eq!(Url::new("postgres://u:p@[::1]/d").to_string(), "postgres://[::1]:5432/d");
    }
}
