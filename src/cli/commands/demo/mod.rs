//! A throw-away server with something to look at.

mod traffic;

use std::net::SocketAddr;

use crate::{
    cli::{Outcome, output},
    config::{Config, OneOrMany, read_text},
};

#[derive(clap::Args)]
pub struct Args {
    /// [default: a free port on this machine]
    #[arg(long, env = "WAYBILL_LISTEN", default_value = "127.0.0.1:0", hide_default_value = true)]
    listen: SocketAddr,
}

pub fn run(args: Args) -> Outcome {
    let folder = tempfile::Builder::new().prefix("waybill-demo-").tempdir()?;
    let catalog = folder.path().join("catalog.yaml");
    std::fs::write(&catalog, include_str!("catalog.yaml"))?;
    let mut config = Config {
        listen: args.listen,
        data_dir: folder.path().join("data"),
        catalog: OneOrMany(vec![catalog]),
        folder: folder.path().into(),
        ..Config::default()
    };
    config.log.level = "error".into();
    let token_file = config.admin_token_file();
    crate::app::run(config, |governance, url| {
        let token = read_text(&token_file, 4096).unwrap_or_default();
        let token = token.trim();
        traffic::start(governance, url);
        let _ = output::line(format!(
            "A shop and a plant are sending events. Open this link, which signs you in:\n\n  {url}/#token={token}\n\n\
             Or try the commands from another terminal:\n\n  export WAYBILL_URL={url} WAYBILL_TOKEN={token}\n  waybill status\n  \
             waybill tail shop.in.orders.created --follow\n  waybill impact amount\n\nCtrl-C stops the demo and removes its data."
        ));
    })?;
    Ok(())
}
