use clap::CommandFactory;

use crate::cli::{Cli, Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "waybill", &mut script);
    output::exact(String::from_utf8_lossy(&script))
}
