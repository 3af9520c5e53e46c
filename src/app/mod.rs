//! Wiring: what starts in which order, what runs on a schedule, and how it all stops.

mod logging;
mod schedule;
mod systemd;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use rustix::process::{Resource, Rlimit};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    signal::unix::{SignalKind, signal},
};

use crate::{
    auth::{Gateway, GatewayError, Tokens},
    broker::{Broker, BrokerError, kafka::Kafka},
    catalog::{BadPattern, Rules},
    cluster::{BadName, Cluster},
    config::{Config, ConfigError},
    delivery::{Deliveries, SetupError},
    governance::{Governance, GovernanceError, Ledger, Services},
    http::{Api, Server, ServerError},
    lineage::Lineage,
    publish::Publisher,
    rooms::Rooms,
    routing::{Produced, Router},
    store::{Store, StoreError},
    subscriptions::Subscriptions,
};

const LATENCY_BUCKETS: [f64; 15] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];
/// How long a node waits for its cluster before it serves what it has.
const CATCH_UP_TIME: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum AppError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Naming(#[from] BadPattern),
    #[error(transparent)]
    Gateway(#[from] GatewayError),
    #[error(transparent)]
    Cluster(#[from] BadName),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Deliveries(#[from] SetupError),
    #[error(transparent)]
    Server(#[from] ServerError),
    #[error("setting `log.level` is one of error, warn, info and debug")]
    LogLevel,
    #[error("setting `lineage.check_schedule` is not a six-field cron expression")]
    Schedule(#[from] tokio_cron_scheduler::JobSchedulerError),
    #[error("cannot set up metrics: {0}")]
    Metrics(#[from] metrics_exporter_prometheus::BuildError),
    #[error("cannot start: {0}")]
    System(#[from] std::io::Error),
}

/// Serves until SIGTERM or SIGINT. `on_ready` is told the URL once requests can be taken.
pub fn run(mut config: Config, on_ready: impl FnOnce(&Arc<Governance>, &str)) -> Result<(), AppError> {
    config.resolve_secrets()?;
    logging::start(&config.log)?;
    let files = rustix::process::getrlimit(Resource::Nofile);
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let metrics = PrometheusBuilder::new().set_buckets(&LATENCY_BUCKETS)?.install_recorder()?;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = |name, threads| {
        let mut builder = Builder::new_multi_thread();
        builder.thread_name(name).worker_threads(threads).max_blocking_threads(128).enable_all().build()
    };
    // Kafka's client, the store and subscriptions each have threads of their own, and need the other cores.
    let inbound = runtime("inbound", config.threads.unwrap_or(cores.div_ceil(2)))?;
    // Apart, so that no request waits behind a message to thousands of sockets.
    let outbound = runtime("outbound", cores)?;
    let outcome = inbound.block_on(serve(config, metrics, outbound.handle(), on_ready));
    // Everything that matters is synced by now, and a call to a frozen Kafka must not hold up the exit.
    [inbound, outbound].into_iter().for_each(Runtime::shutdown_background);
    outcome
}

async fn serve(
    config: Config,
    metrics: PrometheusHandle,
    outbound: &Handle,
    on_ready: impl FnOnce(&Arc<Governance>, &str),
) -> Result<(), AppError> {
    let (mut terminate, mut interrupt, mut hang_up) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
    let gateway = config.gateway.as_ref().map(Gateway::new).transpose()?;
    let server = Server::bind(&config)?;
    let governance = assemble(config, outbound)?;
    let services = &governance.services;
    let joined = services.config.cluster.as_ref().zip(services.broker.kafka.clone());
    let cluster = joined.map(|(cluster, kafka)| Cluster::join(&cluster.name, kafka, &governance)).transpose()?;
    let mut scheduler = schedule::start(&governance, metrics.clone()).await?;
    let first_load = tokio::spawn(load_files(governance.clone(), cluster.clone()));
    let _ = tokio::time::timeout(if cluster.is_some() { CATCH_UP_TIME } else { Duration::MAX }, first_load).await;
    services.subscriptions.take_up_catalog().await;

    let reloading = governance.clone();
    tokio::spawn(async move {
        while hang_up.recv().await.is_some() {
            systemd::reloading();
            let _ = reload(&reloading, "SIGHUP").await;
            systemd::ready();
        }
    });
    tokio::spawn(systemd::feed_watchdog(services.store.clone()));
    tracing::info!("listening on {}", server.url());
    on_ready(&governance, &server.url());
    systemd::ready();
    let stop = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        systemd::stopping();
        tracing::info!("stopping");
    };
    // On a worker, so that a new connection wakes no other thread.
    let _ = tokio::spawn(server.run(Api::new(governance.clone(), gateway, metrics), outbound.clone(), stop)).await;

    // Each part stops before those that it writes to.
    let _ = scheduler.shutdown().await;
    cluster.inspect(Cluster::stop);
    services.router.stop();
    services.subscriptions.stop().await;
    services.deliveries.stop().await;
    services.publisher.stop().await;
    services.store.close().await;
    Ok(())
}

/// Nothing here waits for Kafka.
fn assemble(config: Config, outbound: &Handle) -> Result<Arc<Governance>, AppError> {
    let (rules, cluster) =
        (Arc::new(Rules::new(&config)?), config.cluster.as_ref().map(|cluster| cluster.name.as_str()));
    let kafka = config.kafka.as_ref().map(|kafka| Kafka::connect(kafka, &config.limits)).transpose()?;
    let store = Store::open(&config.store_file(), &config.master_key_file(), config.limits.disk_reserve.0)?;
    let (ledger, catalog) = Ledger::load(&store, rules, cluster)?;
    let (catalog, broker) = (Arc::new(ArcSwap::from_pointee(catalog)), Broker::new(kafka, store.clone()));
    let publisher = Publisher::start(broker.clone(), catalog.clone(), &config)?;
    let forwarder = Produced::forwarder(catalog.clone(), publisher.clone(), store.common_sealer().clone());
    let deliveries = Deliveries::start(store.clone(), catalog.clone(), &config, forwarder, outbound.clone())?;
    let rooms = Rooms::new(store.clone(), config.rooms.clone());
    let services = Services {
        tokens: Tokens::load(&store, &config.admin_token_file())?,
        lineage: Lineage::load(&store)?,
        router: Router::start(catalog.clone(), &broker, publisher.clone(), deliveries.clone()),
        subscriptions: Subscriptions::start(
            catalog.clone(),
            broker.clone(),
            deliveries.clone(),
            rooms.clone(),
            cluster,
        ),
        config,
        catalog,
        store,
        broker,
        publisher,
        deliveries,
        rooms,
    };
    Ok(Governance::start(services, ledger))
}

/// A node of a cluster can apply its files only once it is in touch with the others.
async fn load_files(governance: Arc<Governance>, cluster: Option<Cluster>) {
    if let Some(cluster) = &cluster {
        cluster.caught_up().await;
    }
    while let Err(GovernanceError::CutOff(_) | GovernanceError::Lost) = reload(&governance, "start-up").await {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn reload(governance: &Arc<Governance>, author: &str) -> Result<(), GovernanceError> {
    let plan = governance.reload(author, BTreeSet::new(), false).await;
    let plan = plan.inspect_err(|error| {
        tracing::error!("the catalog's files were refused, and the last good catalog stays in force:\n{error}")
    })?;
    plan.warnings.iter().take(20).for_each(|warning| tracing::warn!("{warning}"));
    Ok(())
}
