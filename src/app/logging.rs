//! Logs go to standard error, as text or JSON.

use std::io::IsTerminal;

use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use super::AppError;
use crate::config::{Log, LogFormat};

/// The level is Waybill's own. Libraries log URLs and headers when they are verbose, so they never are.
pub(super) fn start(settings: &Log) -> Result<(), AppError> {
    let level: LevelFilter = settings.level.parse().map_err(|_| AppError::LogLevel)?;
    let filter = Targets::new()
        .with_target("waybill", level)
        .with_default(level.min(LevelFilter::WARN))
        .with_target("tokio_cron_scheduler", LevelFilter::OFF);
    let (registry, lines) = (
        tracing_subscriber::registry().with(filter),
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false),
    );
    match settings.format {
        LogFormat::Text => registry.with(lines.with_ansi(std::io::stderr().is_terminal())).init(),
        LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
    Ok(())
}
