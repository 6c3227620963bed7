//! Signing requests for AWS, with keys from the config or with the credentials of the pod.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, ECSCredentialProvider,
    EnvCredentialProvider, IMDSv2CredentialProvider, RequestSigner,
};
use reqsign_core::{Context, HttpSend, OsEnv, ProvideCredential, ProvideCredentialChain, Signer};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;
use reqwest::header::HeaderValue;
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use trimtab_core::spec::{Invalid, require};

use super::{Address, HttpError, Password, builder_for, off_the_loop, read_body};
use crate::Connect;

/// For each request for credentials. Off EC2, one to the instance metadata service may just hang.
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(3);
/// Keys from the config are read again this often, so that they can be rotated.
const KEYS_LIFETIME: Duration = Duration::from_secs(180);

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AwsConfig {
    /// Such as eu-west-1.
    pub region: String,
    /// Default: the credentials of the pod or the machine.
    #[serde(default)]
    pub access_key_id: Option<String>,
    /// A file that holds that key's secret.
    #[serde(default)]
    pub secret_access_key_file: Option<PathBuf>,
    /// The name of an environment variable that holds that key's secret.
    #[serde(default)]
    pub secret_access_key_env: Option<String>,
}

/// Clones share their credentials, which are renewed before they expire.
#[derive(Clone)]
pub struct AwsSigner(Signer<Credential>);

impl AwsSigner {
    /// It looks for the pod's credentials only when it first signs.
    pub fn new(config: &AwsConfig, service: &str, connect: Connect<'_>) -> Result<Self, Invalid> {
        let region = &config.region;
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        require(!region.is_empty() && region.chars().all(is_plain), "region", || {
            "must be the name of a region, such as eu-west-1".into()
        })?;
        let file = config.secret_access_key_file.as_deref().map(|file| connect.path(file));
        let variable = config.secret_access_key_env.as_deref();
        let context = Context::new()
            .with_crypto(RustCryptoProvider::new())
            .with_env(OsEnv)
            .with_file_read(TokioFileRead)
            .with_http_send(CredentialsClient);
        let requests = RequestSigner::new(service, region);
        match (config.access_key_id.clone(), Password::of("secret_access_key", file, variable)?) {
            (None, None) => Ok(Self(Signer::new(context, pod_credentials(region), requests))),
            (Some(id), Some(secret)) => {
                secret.read_text()?;
                Ok(Self(Signer::new(context, Keys { id, secret }, requests)))
            }
            _ => Err(Invalid::new(
                "access_key_id",
                "set it together with `secret_access_key_file` or `secret_access_key_env`",
            )),
        }
    }

    pub(super) async fn sign(&self, request: &mut reqwest::Request) -> Result<(), HttpError> {
        // A form writes a space as `+`, but a signature's query has `%20`.
        let query = request.url().query().map(|query| query.replace('+', "%20"));
        request.url_mut().set_query(query.as_deref());
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
        let hash = HeaderValue::try_from(format!("{:x}", Sha256::digest(body)));

        let (mut parts, ()) = http::Request::new(()).into_parts();
        parts.method = request.method().clone();
        parts.uri = request.url().as_str().parse().map_err(|_| HttpError::Broken)?;
        parts.headers = std::mem::take(request.headers_mut());
        parts.headers.insert("x-amz-content-sha256", hash.expect("hex digits are ASCII"));
        self.0.sign(&mut parts, None).await.map_err(|_| HttpError::AwsCredentials)?;
        *request.headers_mut() = parts.headers;
        Ok(())
    }
}

/// Variables, IAM roles for service accounts, EKS Pod Identity or ECS, and then the instance's role.
/// Files in the home folder are left alone, as a kubeconfig is: they are a person's.
fn pod_credentials(region: &str) -> ProvideCredentialChain<Credential> {
    let web_identity = AssumeRoleWithWebIdentityCredentialProvider::new()
        .with_region(region.into())
        .with_regional_sts_endpoint();
    ProvideCredentialChain::new()
        .push(EnvCredentialProvider::new())
        .push(web_identity)
        .push(ECSCredentialProvider::new())
        .push(IMDSv2CredentialProvider::new())
}

#[derive(Debug)]
struct Keys {
    id: String,
    secret: Password,
}

impl ProvideCredential for Keys {
    type Credential = Credential;

    async fn provide_credential(&self, _: &Context) -> reqsign_core::Result<Option<Credential>> {
        let secret = self.secret.clone();
        let secret = off_the_loop(move || secret.read_text()).await;
        Ok(secret.ok().map(|secret_access_key| Credential {
            access_key_id: self.id.clone(),
            secret_access_key,
            session_token: None,
            expires_in: Some(reqsign_core::time::Timestamp::now().saturating_add(KEYS_LIFETIME)),
        }))
    }
}

#[derive(Debug)]
struct CredentialsClient;

impl CredentialsClient {
    async fn send(request: http::Request<Bytes>) -> Option<http::Response<Bytes>> {
        let request = reqwest::Request::try_from(request).ok()?;
        let address = Address::try_from(request.url().origin().ascii_serialization()).ok()?;
        let builder = builder_for(&address, None).ok()?.timeout(CREDENTIALS_TIMEOUT);
        // Over plain HTTP it is an agent on this machine, whose answer no proxy should see.
        let builder = if address.is_tls() { builder } else { builder.no_proxy() };
        let client = off_the_loop(|| builder.build()).await.ok()?;
        let response = client.execute(request).await.ok()?;
        let reply = http::Response::builder().status(response.status());
        let body = read_body(response, trimtab_core::Bytes::mib(1), |_| HttpError::Broken).await;
        reply.body(body.ok()?.into()).ok()
    }
}

impl HttpSend for CredentialsClient {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        Self::send(request).await.ok_or_else(|| reqsign_core::Error::unexpected("no answer"))
    }
}
