use serde_json::json;

use crate::{
    cli::{Context, Outcome, output},
    store,
};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Make a new master key, and seal the store's secrets with it. A key that is already in KEY_FILE.next is used
    Rotate,
}

pub fn run(context: &Context, Args::Rotate: Args) -> Outcome {
    let settings = context.settings()?;
    let key_file = settings.master_key_file();
    let old_file = store::rotate_key(&settings.store_file(), &key_file, &mut output::progress("Rewriting the store"))?;
    let said = format!(
        "The new key is in {}. Earlier backups still need the old one, which is now in {}.",
        key_file.display(),
        old_file.display()
    );
    context.show(&json!({"key_file": key_file, "old_key_file": old_file}), |_| output::line(said))
}
