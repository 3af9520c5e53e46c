use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;

use super::{repository, until};

/// A Python program of this repository that runs until it is dropped.
pub struct Python {
    child: Child,
    output: NamedTempFile,
}

impl Python {
    /// Returns once it has printed its first line.
    #[track_caller]
    pub fn ready(script: &str, arguments: &[&str]) -> Self {
        let output = NamedTempFile::new().unwrap();
        let mut command = Command::new("python3");
        command.arg(repository().join(script)).args(arguments).stdin(Stdio::piped()).stdout(output.reopen().unwrap());
        let mut python = Self { child: command.spawn().unwrap(), output };
        until(script, || {
            assert_eq!(python.child.try_wait().unwrap(), None, "{script} ended");
            python.printed().contains('\n')
        });
        python
    }

    /// What it has printed after its first line.
    pub fn lines(&self) -> Vec<String> {
        self.printed().lines().skip(1).map(String::from).collect()
    }

    fn printed(&self) -> String {
        std::fs::read_to_string(self.output.path()).unwrap()
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
