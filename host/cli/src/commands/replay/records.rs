//! A scaler's retained decisions, oldest first, a page at a time.

use anyhow::{Context, ensure};
use trimtab_core::metric::MetricState;
use trimtab_core::{Tick, Timestamp};
use trimtab_harness::replay::{MetricPast, Past, TargetPast};
use trimtab_store::{Numbered, Page, ScalerRecord, Store};

const PAGE: u32 = 200;

pub struct Records<'a> {
    store: &'a dyn Store,
    pub scaler: ScalerRecord,
    /// Still to be read, newest first.
    pages: Vec<Page>,
    /// Of the page in hand, newest first.
    ticks: Vec<Numbered<Tick>>,
    pub count: usize,
}

impl<'a> Records<'a> {
    pub async fn find(
        store: &'a dyn Store,
        scaler: ScalerRecord,
        stretch: Page,
        only: Option<u64>,
    ) -> anyhow::Result<Self> {
        let name = &scaler.spec.name;
        let (mut pages, mut count) = (Vec::new(), 0);
        let mut page = Page {
            before: only.map(|it| it.saturating_add(1)),
            limit: only.map_or(PAGE, |_| 1),
            ..stretch
        };
        // The store pages backwards, so note where each page begins, and then read them in reverse.
        loop {
            let ticks = store.decisions(name, false, page).await?;
            let (Some(newest), Some(oldest)) = (ticks.first(), ticks.last()) else { break };
            if only.is_some_and(|number| number != newest.number) {
                break;
            }
            pages.push(Page { before: Some(newest.number + 1), ..page });
            count += ticks.len();
            page.before = Some(oldest.number);
        }
        ensure!(
            count > 0,
            "the journal has no such decision of `{name}`; `trimtab decisions {name}` lists them"
        );
        Ok(Self { store, scaler, pages, ticks: Vec::new(), count })
    }

    pub async fn next(&mut self) -> anyhow::Result<Option<Numbered<Tick>>> {
        while self.ticks.is_empty()
            && let Some(page) = self.pages.pop()
        {
            self.ticks = self.store.decisions(&self.scaler.spec.name, false, page).await?;
        }
        Ok(self.ticks.pop())
    }

    pub async fn component(&self, digest: &str) -> anyhow::Result<Vec<u8>> {
        self.store
            .component(digest)
            .await?
            .with_context(|| format!("the journal no longer has the policy {digest}"))
    }

    pub async fn past(&self) -> anyhow::Result<Past> {
        let mut past = Past::default();
        for (spec, record) in self.scaler.spec.targets.iter().zip(&self.scaler.targets) {
            let events = self.store.events(&record.identity, Page::newest(u32::MAX)).await?;
            let mut metrics = Vec::new();
            for spec in spec.metrics().iter().cloned() {
                let key = MetricState::new(spec.clone()).key();
                let data = self
                    .store
                    .series(&record.identity, &key, Timestamp::MIN, Timestamp::MAX)
                    .await?;
                metrics.push(MetricPast { spec, data });
            }
            let events = events.into_iter().rev().map(|numbered| numbered.event).collect();
            past.0.push(TargetPast { name: record.name.clone(), events, metrics });
        }
        Ok(past)
    }
}
