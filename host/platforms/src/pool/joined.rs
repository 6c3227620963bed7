//! One pool: its cloud's instances, joined by name with its cluster's nodes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use trimtab_core::model::{Offer, Phase, Quantity, Reading, Replica};
use trimtab_core::pool::{
    Call, Outcome, Request, Rules, Sight, Sighting, Stranger, is_named_after,
};
use trimtab_core::text::shorten;

use super::{
    Cloud, Cluster, Description, Drain, Instance, InstanceState, Listing, Node, OtherNode,
    Progress, Usage, Waiting,
};
use crate::PlatformError;
use crate::kubernetes::quantity;
use crate::shared_fetch::SharedFetch;

/// A pool and its metrics are read together, and share a listing.
const KEEP_LISTING: Duration = Duration::from_millis(50);
const LISTING_DEADLINE: Duration = Duration::from_secs(9);
const MAX_NAME_BYTES: usize = 253;

/// What the instances of each of a platform's pools are named after.
pub(super) type Prefixes = Arc<RwLock<Vec<String>>>;

pub struct Pool {
    pub(super) name: String,
    description: Description,
    cloud: Arc<dyn Cloud>,
    cluster_name: String,
    cluster: Arc<dyn Cluster>,
    prefixes: Prefixes,
    listing: SharedFetch<Listing>,
}

pub struct Survey {
    pub sight: Sight,
    pub pending: Vec<Waiting>,
}

impl Pool {
    pub(super) fn new(
        name: &str,
        description: Description,
        cloud: Arc<dyn Cloud>,
        (cluster_name, cluster): (String, Arc<dyn Cluster>),
        prefixes: Prefixes,
    ) -> Self {
        prefixes.write().push(description.rules.name_prefix.clone());
        let listing = SharedFetch::new(KEEP_LISTING);
        Self { name: name.into(), description, cloud, cluster_name, cluster, prefixes, listing }
    }

    pub fn rules(&self) -> &Rules {
        &self.description.rules
    }

    pub fn cluster_name(&self) -> &str {
        &self.cluster_name
    }

    async fn list(&self) -> Result<(Arc<Listing>, Vec<String>), PlatformError> {
        let cloud = self.cloud.clone();
        let fetch = || async move {
            let late = |_| PlatformError::Uncertain("the cloud did not list it in time".into());
            tokio::time::timeout(LISTING_DEADLINE, cloud.list()).await.map_err(late)?
        };
        let listing = self.listing.get(fetch).await?;
        let names = listing.instances.iter().map(|instance| instance.name.clone()).collect();
        Ok((listing, names))
    }

    pub async fn survey(&self) -> Result<Survey, PlatformError> {
        let Description { shape, price_per_hour, start_up, .. } = &self.description;
        let (listing, names) = self.list().await?;
        let view = self.cluster.view(shape, &names).await?;
        let capacity = less(&shape.resources, &view.overhead);
        let joined: HashMap<_, _> = view.nodes.iter().map(|node| (&node.instance, node)).collect();
        let dormant: HashSet<_> = view.dormant.iter().collect();
        let nodes = listing.instances.iter().map(|instance| {
            let node = joined.get(&instance.name).copied();
            let dormant = dormant.contains(&instance.name);
            (instance.name.clone(), Sighting { dormant, ..sighting(instance, node, &capacity) })
        });
        let nodes = nodes.collect();
        let (price_per_hour, start_up) = (*price_per_hour, *start_up);
        let offer = Offer { capacity, price_per_hour, start_up, unavailable_until: None };
        let sight = Sight {
            nodes,
            offer,
            blocked: listing.blocked.clone(),
            cluster_is_empty: view.is_empty,
            stranger: self.last_stranger(&view.others),
        };
        Ok(Survey { sight, pending: view.pending })
    }

    /// A node with a name of our making is another launch, and so no stranger.
    fn last_stranger(&self, others: &[OtherNode]) -> Option<Stranger> {
        let prefixes = self.prefixes.read();
        let is_ours = |name: &String| prefixes.iter().any(|prefix| is_named_after(prefix, name));
        let strangers = others.iter().filter(|node| !node.names.iter().any(is_ours));
        let OtherNode { names, joined } = strangers.max_by_key(|node| node.joined)?;
        let name = shorten(names.first().map_or("", String::as_str), MAX_NAME_BYTES);
        Some(Stranger { name, joined: *joined })
    }

    pub(super) async fn usage(&self, of: Usage) -> Result<Vec<Reading>, PlatformError> {
        self.cluster.usage(of, &self.list().await?.1).await
    }

    pub async fn perform(
        &self,
        Call { node, key, request }: &Call,
    ) -> Result<Outcome, PlatformError> {
        let progress = match request {
            Request::Create => self.cloud.create(node, key).await?,
            Request::Delete => self.cloud.delete(node, key).await?,
            Request::Poll { ticket } => self.cloud.poll(ticket).await?,
            Request::Undrain => return self.cluster.undrain(node).await.map(|()| Outcome::Done),
            Request::Drain { deadline } => {
                return Ok(match self.cluster.drain(node, *deadline).await? {
                    Drain::Drained => Outcome::Done,
                    Drain::Draining => Outcome::Draining,
                    Drain::Absent => Outcome::Absent,
                    Drain::Refused(why) => Outcome::Kept(why),
                });
            }
        };
        Ok(match progress {
            Progress::Accepted => Outcome::Done,
            Progress::Running(ticket) => Outcome::Running(ticket),
            Progress::Forgotten => Outcome::Unknown("the cloud has forgotten the request".into()),
        })
    }
}

fn less(resources: &[Quantity], overhead: &[Quantity]) -> Vec<Quantity> {
    let left = |Quantity { name, amount }: &Quantity| {
        let taken = overhead.iter().find(|it| it.name == *name).map_or(0.0, |it| it.amount);
        Quantity { name: name.clone(), amount: quantity::add(*amount, -taken).max(0.0) }
    };
    resources.iter().map(left).collect()
}

fn sighting(instance: &Instance, node: Option<&Node>, offered: &[Quantity]) -> Sighting {
    let (phase, failure) = match (&instance.state, node) {
        (InstanceState::Deleting, _) => (Phase::Stopping, None),
        // What the cluster still has under this name is a machine that was preempted.
        (InstanceState::Failed(why), _) => (Phase::Failed, Some(why.clone())),
        (InstanceState::Live, Some(_)) => (Phase::Running, None),
        (InstanceState::Live, None) => (Phase::Pending, None),
    };
    let booting = || Node { capacity: offered.to_vec(), ..Node::default() };
    let Node { ready, ready_changed, idle_since, protected, capacity, allocated, .. } =
        node.cloned().unwrap_or_else(booting);
    let (id, started) = (instance.name.clone(), instance.created);
    let replica = Replica {
        id,
        phase,
        ready,
        started,
        ready_changed,
        idle_since,
        protected,
        capacity,
        allocated,
    };
    Sighting { replica, failure, dormant: false }
}
