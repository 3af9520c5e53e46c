use std::path::PathBuf;

use serde_json::json;

use crate::{
    cli::{Context, Outcome, output},
    store::{self, MasterKey},
};

#[derive(clap::Args)]
pub struct Args {
    /// What `waybill backup` wrote
    file: PathBuf,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    let settings = context.settings()?;
    let (file, key) = (settings.store_file(), MasterKey::read(&settings.master_key_file())?);
    store::restore(&args.file, &file, &key, &mut output::progress("Restoring"))?;
    context.show(&json!({"restored": file}), |_| output::line(format!("Restored {}.", file.display())))
}
