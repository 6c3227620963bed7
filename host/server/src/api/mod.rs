//! The HTTP API. `docs/api.md` lists its routes.
//!
//! Connections, bodies, limits and time-outs are on a runtime of their own, with a real clock. A
//! request that has passed them is handled on the controller's runtime, whose clock may be the demo's.

mod call;
mod explain;
mod follow;
mod forward;
mod gather;
mod handlers;
mod listen;
mod openapi;
mod problem;
mod reply;
mod route;
mod routes;
pub mod types;
mod upkeep;

use std::ops::Deref;
use std::sync::Arc;

pub(crate) use handlers::monitor::totals;
pub(crate) use listen::write_private;
pub use listen::{Listening, Tls};
pub(crate) use routes::router;
use tokio::sync::Semaphore;
use trimtab_store::StoreError;
pub use upkeep::StartError;

use crate::access::Tokens;
use crate::controller::Controller;
use crate::registry::Registry;
use types::{Code, Problem};

/// In the data folder: the controller's address, for the local CLI.
pub const URL_FILE: &str = "url";
/// In the data folder: an admin token, for the local CLI.
pub const TOKEN_FILE: &str = "admin-token";

const MAX_TRANSFERS: usize = 8;
const MAX_STREAMS: usize = 128;
/// How many requests may be loading a policy, or running its check of settings.
const MAX_POLICY_WORK: usize = 2;
/// How many may be doing that, or waiting to.
const MAX_POLICY_QUEUE: usize = 32;

#[derive(Clone)]
pub struct Api(Arc<Shared>);

pub struct Shared {
    pub(crate) controller: Controller,
    registry: Arc<Registry>,
    tokens: Tokens,
    /// The controller's.
    runtime: tokio::runtime::Handle,
    transfers: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    policy_work: Semaphore,
    policy_queue: Semaphore,
}

impl Deref for Api {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Api {
    async fn new(controller: Controller, registry: Arc<Registry>) -> Result<Self, StoreError> {
        Ok(Self(Arc::new(Shared {
            tokens: Tokens::load(registry.catalog()).await?,
            controller,
            registry,
            runtime: tokio::runtime::Handle::current(),
            transfers: Arc::new(Semaphore::new(MAX_TRANSFERS)),
            streams: Arc::new(Semaphore::new(MAX_STREAMS)),
            policy_work: Semaphore::new(MAX_POLICY_WORK),
            policy_queue: Semaphore::new(MAX_POLICY_QUEUE),
        })))
    }

    /// Lets `look` read the controller's clock from the listener's runtime.
    pub(crate) fn with_clock<T>(&self, look: impl FnOnce() -> T) -> T {
        let _within = self.runtime.enter();
        look()
    }

    /// Runs `work` on the controller's runtime, to its end even if the client hangs up.
    async fn on_controller<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Problem> {
        self.runtime.spawn(work).await.map_err(Problem::from)
    }

    /// Runs what loads or calls a policy, off the threads that tick.
    async fn with_policies<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Registry) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let _place = self.policy_queue.try_acquire().map_err(|_| {
            Problem::new(Code::RateLimited, "too many requests wait to load a policy; try again")
        })?;
        let _turn = self.policy_work.acquire().await;
        self.with_policies_now(work).await
    }

    /// Skips the queue: for rollbacks and the controller's own work, which no client may hold up.
    async fn with_policies_now<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Registry) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let registry = self.registry.clone();
        tokio::task::spawn_blocking(move || work(&registry)).await?
    }
}
