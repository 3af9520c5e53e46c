//! Periodic work, on cron jobs.
//!
//! A cron job falls silent when the clock is set back, so each frequent job also has a monotonic timer behind it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use metrics_exporter_prometheus::PrometheusHandle;
use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use crate::{broker::local, governance::Governance, store::StoreError};

/// Work that turns out to be heavy rests this many times as long as it took.
const REST_FACTOR: u32 = 20;

pub(super) async fn start(
    governance: &Arc<Governance>,
    metrics: PrometheusHandle,
) -> Result<JobScheduler, JobSchedulerError> {
    let (scheduler, config) = (JobScheduler::new().await?, &governance.services.config);
    let tick = config.outbox.retry_every.duration();
    let jobs = [
        every(tick, governance, async |governance| {
            governance.services.publisher.tick();
            Ok(())
        })?,
        every(tick, governance, async |governance| governance.services.publisher.clean_up().await)?,
        every(tick, governance, async |governance| {
            local::apply_retention(&governance.services.store, &governance.catalog()).await
        })?,
        every(tick, governance, async |governance| governance.services.rooms.clean_up().await)?,
        every(Duration::from_secs(600), governance, async |governance| {
            governance.services.store.reading(|store| store.sweep()).await
        })?,
        every(Duration::from_secs(1), governance, move |_| {
            metrics.run_upkeep();
            std::future::ready(Ok(()))
        })?,
        job(&config.lineage.check_schedule, Duration::MAX, governance, async |governance| {
            governance.check_lineage().await.map(drop)
        })?,
    ];
    for job in jobs {
        scheduler.add(job).await?;
    }
    scheduler.start().await?;
    // Until the journal is first swept, every new idempotency key is looked for on disk.
    let store = governance.services.store.clone();
    tokio::task::spawn_blocking(move || {
        store.sweep_journal().unwrap_or_else(|error| tracing::warn!(%error, "cannot read the idempotency keys"))
    });
    Ok(scheduler)
}

/// Cron can say only periods that divide a minute or an hour. Any other runs on its timer alone.
fn every<F>(
    period: Duration,
    governance: &Arc<Governance>,
    work: impl Fn(Arc<Governance>) -> F + Send + 'static,
) -> Result<Job, JobSchedulerError>
where
    F: Future<Output = Result<(), StoreError>> + Send,
{
    let (expression, timer) = match period.as_secs() {
        seconds @ 1..60 if 60 % seconds == 0 && period.subsec_nanos() == 0 => {
            (format!("*/{seconds} * * * * *"), period + Duration::from_secs(1))
        }
        seconds @ 60..3600 if seconds % 60 == 0 && 3600 % seconds == 0 => {
            (format!("0 */{} * * * *", seconds / 60), period + Duration::from_secs(1))
        }
        _ => ("0 0 0 1 1 *".into(), period),
    };
    job(&expression, timer, governance, work)
}

/// Runs `work` when the cron job fires, or when it has not for as long as `timer`. Runs never overlap.
fn job<F>(
    expression: &str,
    timer: Duration,
    governance: &Arc<Governance>,
    work: impl Fn(Arc<Governance>) -> F + Send + 'static,
) -> Result<Job, JobSchedulerError>
where
    F: Future<Output = Result<(), StoreError>> + Send,
{
    let (bell, governance) = (Arc::new(Notify::new()), governance.clone());
    let ringer = bell.clone();
    let job = Job::new(expression, move |_, _| ringer.notify_waiters())?;
    tokio::spawn(async move {
        loop {
            let _ = tokio::time::timeout(timer, bell.notified()).await;
            let started = Instant::now();
            work(governance.clone())
                .await
                .unwrap_or_else(|error| tracing::warn!(%error, "periodic work failed, and will be tried again"));
            tokio::time::sleep((started.elapsed() * REST_FACTOR).min(Duration::from_secs(60))).await;
        }
    });
    Ok(job)
}
