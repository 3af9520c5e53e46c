use bytesize::ByteSize;
use serde_json::json;

use crate::{
    cli::{CliError, Context, Outcome, output},
    store::{self, Store, StoreError},
};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Open every stored value, and list those that are damaged
    Verify,
    /// Give the file's free space back to the disk
    Compact,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    let settings = context.settings()?;
    let file = settings.store_file();
    let size = || file.metadata().map(|metadata| metadata.len()).map_err(|_| StoreError::NotAStore(file.clone()));
    let before = size()?;
    match args {
        Args::Verify => {
            let findings =
                Store::open(&file, &settings.master_key_file(), 0)?.verify(&mut output::progress("Verifying"))?;
            context.show(&findings, |findings| {
                findings.damaged.iter().try_for_each(|place| output::line(format!("damaged: {place}")))?;
                output::line(format!("Checked {} values; {} damaged.", findings.checked, findings.damaged.len()))
            })?;
            if findings.damaged.is_empty() { Ok(()) } else { Err(CliError::Reported) }
        }
        Args::Compact => {
            store::compact(&file, &mut output::progress("Compacting"))?;
            let after = size()?;
            context.show(&json!({"bytes_before": before, "bytes_after": after}), |_| {
                output::line(format!("Compacted from {} to {}.", ByteSize(before), ByteSize(after)))
            })
        }
    }
}
