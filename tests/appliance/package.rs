//! The Debian package, installed by dpkg under a root of its own.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use crate::{
    Server,
    manual::found,
    run,
    support::{Ran, free_ports, repository},
};

const KEY: &str = "etc/waybill/master.key";
const UNIT: &str = "lib/systemd/system/waybill.service";

struct Machine(TempDir);

impl Machine {
    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Gives all that it printed. The maintainer scripts run outside the root, and find it in `DPKG_ROOT`.
    #[track_caller]
    fn dpkg(&self, action: &str, what: impl AsRef<Path>) -> String {
        let mut dpkg = Command::new("dpkg");
        dpkg.arg("--root").arg(self.path("")).arg("--log").arg(self.path("dpkg.log"));
        let ran =
            run(dpkg.args(["--force-script-chrootless", "--force-depends", action]).arg(what.as_ref())).succeeded();
        ran.stdout + &ran.stderr
    }

    /// The installed binary with the installed settings, of which only the absolute path and the port are changed.
    fn waybill(&self, port: u16) -> Command {
        let mut command = Command::new(self.path("usr/bin/waybill"));
        command.env_clear().current_dir(self.path("")).args(["--config", "etc/waybill/config.toml"]);
        command
            .env("WAYBILL_DATA_DIR", self.path("var/lib/waybill"))
            .env("WAYBILL_LISTEN", format!("127.0.0.1:{port}"));
        command
    }
}

#[test]
#[ignore = "needs dpkg, systemd and root"]
fn the_package_routes_an_event_and_never_loses_its_key() {
    let (machine, port) = (Machine(tempfile::tempdir().unwrap()), free_ports(1));
    let mut build = Command::new(repository().join("packaging/build-deb"));
    let package = run(build.arg(env!("CARGO_BIN_EXE_waybill")).arg(machine.path(""))).succeeded().stdout;
    let (install, purge) = (|| machine.dpkg("--install", package.trim()), || machine.dpkg("--purge", "waybill"));
    let cli = |arguments: &[&str]| -> Ran { run(machine.waybill(port).args(arguments)).succeeded() };

    assert!(install().contains("Keep a copy elsewhere"));
    let access =
        |name| machine.path(name).metadata().map(|file| (file.uid().to_string(), file.mode() & 0o777)).unwrap();
    let user = found(r"(?m)^waybill:x:(\d+):", &machine.read("etc/passwd")).pop_first().unwrap();
    assert_eq!([access(KEY), access("var/lib/waybill")], [("0".into(), 0o600), (user.clone(), 0o700)]);
    assert!(machine.read("usr/share/bash-completion/completions/waybill").contains("contract-test"));
    verify_the_unit(&machine);

    // As the unit starts it: with a copy of the key.
    for name in ["catalog.yaml", "order.schema.json"] {
        let example = machine.path("usr/share/doc/waybill/examples/shop").join(name);
        fs::copy(example, machine.path("etc/waybill/catalog").join(name)).unwrap();
    }
    let start = || {
        fs::copy(machine.path(KEY), machine.path("credential")).unwrap();
        let mut serve = machine.waybill(port);
        Server::start(serve.arg("serve").env("WAYBILL_KEY_FILE", machine.path("credential")), &machine.path("log"))
    };
    let server = start();
    assert_eq!(cli(&["send", "/orders/v1/eu", r#"{"orderId": "A-1", "amount": 1.10}"#]).json()["status"], "published");
    cli(&["backup", "backup"]);
    drop(server);
    assert!(!machine.path("var/lib/waybill/master.key").exists());

    // What root restores and rotates, the service can open.
    fs::remove_file(machine.path("var/lib/waybill/waybill.redb")).unwrap();
    cli(&["restore", "backup"]);
    cli(&["key", "rotate"]);
    assert_eq!([access(KEY), access("var/lib/waybill/waybill.redb")], [("0".into(), 0o600), (user, 0o600)]);

    let key = machine.read(KEY);
    install();
    assert!(purge().contains("Kept /etc/waybill/master.key"));
    assert_eq!(machine.read(KEY), key);
    assert!(!machine.path("usr/bin/waybill").exists());

    fs::remove_file(machine.path(KEY)).unwrap();
    assert!(install().contains("No new key was made"));
    assert!(!machine.path(KEY).exists());
    fs::write(machine.path(KEY), key).unwrap();
    let _server = start();
    assert!(cli(&["tail", "shop.in.orders.created"]).stdout.contains(r#""amount": 1.10}"#));
}

/// A misspelt setting is only a warning to systemd, so nothing may be printed.
fn verify_the_unit(machine: &Machine) {
    let installed = machine.read(UNIT).replace("/usr/bin/waybill", &machine.path("usr/bin/waybill").to_string_lossy());
    fs::write(machine.path("waybill.service"), installed).unwrap();
    let ran = run(Command::new("systemd-analyze").arg("verify").arg(machine.path("waybill.service"))).succeeded();
    assert_eq!(ran.stdout + &ran.stderr, "");
}
