//! Calls from one replica to another. All trust comes from the database: it has each replica's
//! certificate, so that no name in that need match an address, and what each must show the others.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue, Method};
use reqwest::RequestBuilder;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, SignatureScheme};
use tokio::sync::watch;

use super::{Peer, Replica, Roll};
use crate::access::{self, Caller};
use crate::api::StartError;

/// The header with the callee's key and the caller's secret. Neither is enough: the first can be
/// read in the database, and the second could be sent to whoever has a dead replica's address.
pub const PROOF: &str = "trimtab-replica";
/// The header with the hash of the token on whose behalf the call is made.
pub const CALLER: &str = "trimtab-caller";

const CONNECT_DEADLINE: Duration = Duration::from_secs(2);
/// Less than the listener's.
const IDLE: Duration = Duration::from_secs(5);

pub struct Client(reqwest::Client);

#[derive(Debug, PartialEq, Eq)]
pub enum PeerError {
    /// The request was not sent.
    Unreachable,
    Unanswered,
}

impl Client {
    pub fn new(roll: watch::Receiver<Arc<Roll>>) -> Result<Self, StartError> {
        #[allow(deprecated, reason = "ring needs no CMake, and is what the listener uses")]
        let provider = rustls::crypto::ring::default_provider();
        let pinned = Pinned { roll, algorithms: provider.signature_verification_algorithms };
        let tls = rustls::ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| StartError::Tls(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(pinned))
            .with_no_client_auth();
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_DEADLINE)
            .pool_idle_timeout(IDLE);
        client.build().map(Self).map_err(|error| StartError::Tls(error.to_string()))
    }
}

impl Replica {
    pub(crate) fn request(
        &self,
        peer: &Peer,
        caller: &Caller,
        method: Method,
        path: &str,
    ) -> RequestBuilder {
        let request = self.client.0.request(method, format!("{}{path}", peer.card.url));
        request
            .header(PROOF, format!("{} {}", peer.card.key, self.secret))
            .header(CALLER, &caller.hash)
    }

    /// Waits for `exchange` only for as long as the peer renews its session.
    pub(crate) async fn unless_silent<T>(
        &self,
        peer: &Peer,
        exchange: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, PeerError> {
        let mut overdue = self.overdue.subscribe();
        tokio::select! {
            _ = overdue.wait_for(|all| all.contains(&peer.session)) => Err(PeerError::Unanswered),
            result = exchange => result.map_err(|error| {
                tracing::debug!(replica = peer.name(), "a call to it failed: {error:?}");
                if error.is_connect() { PeerError::Unreachable } else { PeerError::Unanswered }
            }),
        }
    }

    /// Whether a request comes from a replica that has a session, and is meant for this one.
    pub(crate) fn is_from_peer(&self, headers: &HeaderMap) -> bool {
        let proof = headers.get(PROOF).map(HeaderValue::to_str).and_then(Result::ok);
        proof.and_then(|proof| proof.split_once(' ')).is_some_and(|(key, secret)| {
            // Hashes are compared, so that the time it takes gives nothing away.
            let secret_hash = access::hash(secret);
            access::hash(key) == access::hash(&self.key)
                && self.roll().members.iter().any(|it| it.card.secret_hash == secret_hash)
        })
    }
}

/// Accepts the certificates that replicas have put on the roll, and no others.
struct Pinned {
    roll: watch::Receiver<Arc<Roll>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl std::fmt::Debug for Pinned {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Pinned")
    }
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let shown = Some(access::hash(certificate));
        match self.roll.borrow().members.iter().any(|it| it.card.certificate == shown) {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
