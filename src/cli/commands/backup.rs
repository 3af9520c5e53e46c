use std::{
    io::{Read, Write},
    path::PathBuf,
};

use bytesize::ByteSize;
use serde_json::json;

use crate::{
    cli::{Context, Outcome, client::Call, output},
    store,
};

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
}

/// An earlier backup of that name is replaced only by a whole new one.
pub fn run(context: &Context, args: Args) -> Outcome {
    let (client, mut copied) = (context.client()?, 0);
    let mut response = client.get("backup").answer()?;
    let (total, mut progress, mut buffer) =
        (response.content_length().unwrap_or(0), output::progress("Copying"), vec![0; 1 << 20]);
    store::write_private_file(&args.file, |file| {
        while let count @ 1.. = response.read(&mut buffer)? {
            file.write_all(&buffer[..count])?;
            copied += count as u64;
            progress(copied, total);
        }
        Ok(())
    })?;
    let said = format!(
        "Wrote {} to {}. It opens only with the master key, which is not in it.",
        ByteSize(copied),
        args.file.display()
    );
    context.show(&json!({"file": args.file, "bytes": copied}), |_| output::line(said))
}
