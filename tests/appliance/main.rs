//! Waybill as it is installed and read about: the package, systemd, alerts and the manual.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod manual;
mod package;
mod systemd;
mod walkthrough;

use std::{
    fs::{self, File},
    path::Path,
    process::{Child, Command, Stdio},
};

use support::{Ran, eventually, repository};

#[track_caller]
fn run(command: &mut Command) -> Ran {
    command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")).into()
}

fn shipped(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// A server that was started in some other way than a `Node` is. It is killed when dropped.
struct Server(Child);

impl Server {
    /// Gives the URL that it printed.
    #[track_caller]
    fn start(command: &mut Command, log: &Path) -> (Self, String) {
        let file = File::create(log).unwrap();
        let mut server =
            Self(command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap());
        let pattern = regex::Regex::new(r"(http://127\.0\.0\.1:\d+)\D").unwrap();
        let url = eventually("the server's URL", || {
            let (has_ended, printed) = (server.0.try_wait().unwrap().is_some(), fs::read_to_string(log).unwrap());
            assert!(!has_ended, "{command:?} ended:\n{printed}");
            Some(pattern.captures(&printed)?[1].to_owned())
        });
        (server, url)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
