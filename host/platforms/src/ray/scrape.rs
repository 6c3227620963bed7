//! Reads the metrics page of every live node. A request may wait on any node, so a page that is
//! absent spoils the whole.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use trimtab_core::Timestamp;
use trimtab_core::text::{printable, shorten};

use super::{DASHBOARD, DeploymentId};
use crate::exposition::{self, Malformed};
use crate::http::{Address, Client, off_the_loop};
use crate::{Clock, PlatformError};

pub const MAX_NODES: usize = 2000;
const PAGES_AT_ONCE: usize = 16;

/// One series of a deployment.
pub struct Gauge {
    /// Set on what a replica says of itself.
    pub replica: Option<String>,
    /// Set on what a caller says of the deployment.
    pub actor: Option<String>,
    pub value: f64,
}

type Gauges = HashMap<(DeploymentId, String), Vec<Gauge>>;

pub struct Scrape {
    pub at: Timestamp,
    gauges: Gauges,
}

impl Scrape {
    pub async fn take(
        dashboard: Client,
        nodes: Client,
        clock: Clock,
    ) -> Result<Self, PlatformError> {
        let at = clock.now();
        let live = live_nodes(&dashboard).await?;
        let pages = stream::iter(live).map(|node| node.read(nodes.clone()));
        let mut pages = pages.buffer_unordered(PAGES_AT_ONCE);
        let mut gauges = Gauges::new();
        while let Some(page) = pages.try_next().await? {
            for (key, series) in page {
                gauges.entry(key).or_default().extend(series);
            }
        }
        Ok(Self { at, gauges })
    }

    pub fn series(&self, id: &DeploymentId, name: &str) -> &[Gauge] {
        self.gauges.get(&(id.clone(), name.into())).map_or(&[], Vec::as_slice)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    #[serde(default)]
    node_id: String,
    state: Option<String>,
    node_manager_address: Option<String>,
    metrics_export_port: Option<i64>,
}

/// The dashboard's entry for each node, dead ones included.
pub async fn node_summaries<T: DeserializeOwned + Send + 'static>(
    dashboard: &Client,
) -> Result<Vec<T>, PlatformError> {
    #[derive(Deserialize)]
    struct Answer<T> {
        data: Data<T>,
    }
    #[derive(Deserialize)]
    struct Data<T> {
        summary: Vec<T>,
    }
    let answer = dashboard.get_json::<Answer<T>>(&["nodes"], &[("view", "summary")]).await;
    Ok(answer.map_err(|error| error.at(DASHBOARD))?.data.summary)
}

async fn live_nodes(dashboard: &Client) -> Result<Vec<Node>, PlatformError> {
    #[derive(Deserialize)]
    struct Summary {
        raylet: Node,
    }
    let nodes = node_summaries::<Summary>(dashboard).await?.into_iter();
    let nodes = nodes.map(|summary| summary.raylet);
    let live: Vec<_> = nodes.filter(|node| node.state.as_deref() != Some("DEAD")).collect();
    match live.len() {
        1..=MAX_NODES => Ok(live),
        count => Err(PlatformError::Uncertain(format!(
            "{DASHBOARD} lists {count} live nodes, and 1 to {MAX_NODES} can be read"
        ))),
    }
}

impl Node {
    async fn read(self, client: Client) -> Result<Gauges, PlatformError> {
        let name =
            format!("the metrics port of Ray node {}", printable(&shorten(&self.node_id, 8)));
        let failed = |why: String| PlatformError::Uncertain(format!("{name}: {why}"));
        let address = self.address().ok_or_else(|| failed("Ray lists no usable one".into()))?;
        let page =
            client.at(address).get(&["metrics"], &[]).await.map_err(|error| error.at(&name))?;
        let gauges = off_the_loop(move || parse(&String::from_utf8_lossy(&page))).await;
        gauges.map_err(|error| failed(error.to_string()))
    }

    fn address(&self) -> Option<Address> {
        let port = u16::try_from(self.metrics_export_port?).ok().filter(|&port| port > 0)?;
        let host = self.node_manager_address.as_deref()?;
        let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let authority = match host.parse::<IpAddr>() {
            Ok(ip) => SocketAddr::new(ip, port).to_string(),
            Err(_) if is_name => format!("{host}:{port}"),
            Err(_) => return None,
        };
        format!("http://{authority}").try_into().ok()
    }
}

#[derive(Debug, thiserror::Error)]
enum BadPage {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("its page has none of Ray's metrics")]
    NotRay,
}

fn parse(page: &str) -> Result<Gauges, BadPage> {
    let mut lines = exposition::lines(page).filter(|line| line.name.starts_with("ray_")).peekable();
    // On an empty page, or another program's, an absent series does not mean 0.
    lines.peek().ok_or(BadPage::NotRay)?;
    let mut gauges = Gauges::new();
    // Histograms are most of a page.
    for line in lines.filter(|line| !line.name.ends_with("_bucket")) {
        let series = line.series()?;
        let label = |name| series.label(name).map(str::to_owned);
        if let (Some(application), Some(deployment)) = (label("application"), label("deployment")) {
            let key = (DeploymentId { application, deployment }, line.name.into());
            let gauge =
                Gauge { replica: label("replica"), actor: label("actor_id"), value: series.value };
            gauges.entry(key).or_default().push(gauge);
        }
    }
    Ok(gauges)
}
