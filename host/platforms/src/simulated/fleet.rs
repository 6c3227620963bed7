//! The replicas of one simulated resource.

use std::collections::HashSet;

use trimtab_core::model::{Phase, Replica};
use trimtab_core::{Span, Timestamp};

/// Like a real cluster, a fleet accepts any count but has room for only so many replicas.
pub const MAX_RUNNING: u32 = 10_000;

struct Member {
    serial: u64,
    started: Timestamp,
}

impl Member {
    fn id(&self) -> String {
        format!("replica-{}", self.serial)
    }
}

pub(super) struct Fleet {
    start_up: Span,
    desired: u32,
    /// Oldest first, so the ready ones come first.
    members: Vec<Member>,
    launched: u64,
}

impl Fleet {
    /// With `desired` replicas that have just become ready.
    pub fn running(desired: u32, start_up: Span, now: Timestamp) -> Self {
        let mut fleet = Self { start_up, desired: 0, members: Vec::new(), launched: 0 };
        fleet.resize(desired, &[], now - start_up);
        fleet
    }

    /// Shrinks by the replicas in `remove` first, and then by the newest.
    pub fn resize(&mut self, desired: u32, remove: &[String], now: Timestamp) {
        let size = desired.min(MAX_RUNNING) as usize;
        let surplus = self.members.len().saturating_sub(size);
        let chosen: HashSet<_> = remove.iter().take(surplus).collect();
        if !chosen.is_empty() {
            self.members.retain(|member| !chosen.contains(&member.id()));
        }
        self.members.resize_with(size, || {
            self.launched += 1;
            Member { serial: self.launched, started: now }
        });
        self.desired = desired;
    }

    pub fn desired(&self) -> u32 {
        self.desired
    }

    pub fn current(&self) -> u32 {
        self.members.len() as u32
    }

    pub fn ready(&self, now: Timestamp) -> u32 {
        self.members.partition_point(|member| member.started + self.start_up <= now) as u32
    }

    pub fn replicas(&self, now: Timestamp) -> Vec<Replica> {
        let describe = |member: &Member| {
            let ready_since = Some(member.started + self.start_up).filter(|&at| at <= now);
            Replica {
                id: member.id(),
                phase: if ready_since.is_some() { Phase::Running } else { Phase::Pending },
                ready: ready_since.is_some(),
                started: Some(member.started),
                ready_changed: ready_since,
                ..Replica::default()
            }
        };
        self.members.iter().map(describe).collect()
    }
}
