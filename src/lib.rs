//! Waybill: a governed event router. `docs/architecture.md` has the map of these modules.

pub mod app;
pub mod auth;
pub mod broker;
pub mod catalog;
pub mod cli;
pub mod cluster;
pub mod condition;
pub mod config;
pub mod delivery;
pub mod event;
pub mod governance;
pub mod http;
pub mod lineage;
pub mod publish;
pub mod rooms;
pub mod routing;
pub mod store;
pub mod subscriptions;

/// The folder of the public test sets, which are read where they lie.
#[cfg(test)]
pub(crate) fn public_sets() -> std::path::PathBuf {
    std::env::var_os("PUBLIC_SETS").expect("PUBLIC_SETS names the folder of the public test sets").into()
}
