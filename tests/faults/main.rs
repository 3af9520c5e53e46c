//! The promises under faults. `suite` says how to run the fault suite, short or long.

#[path = "../support/mod.rs"]
mod support;

mod ledger;
mod link;
mod machine;
mod power;
mod suite;
mod traffic;
