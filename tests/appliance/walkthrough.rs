//! Runs the `sh` blocks of a page in order, as a reader would, and compares the `text` block after each.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::{
    Server,
    manual::blocks,
    run, shipped,
    support::{free_ports, repository},
};

/// Commands that go on until they are stopped. Each is a block of its own.
const SERVERS: [&str; 3] = ["cargo run --release", "waybill serve", "waybill demo"];

/// Puts the binary under test where cargo would put its own. `cargo test` is what is running now.
const CARGO: &str = r#"#!/bin/sh
case "$*" in
  "run --release") mkdir -p target/release && ln -s "$BINARY" target/release && exec target/release/waybill ;;
  "install --path . --locked") ln -s "$BINARY" "$(dirname "$0")" ;;
  test) ;;
  *) echo "nothing stands for: cargo $*" >&2; exit 2 ;;
esac
"#;

/// Gives how many blocks were run.
fn follow(page: &str) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let [checkout, tools, scratch] = ["checkout", "bin", "tmp"].map(|name| folder.path().join(name));
    [&checkout, &tools, &scratch].into_iter().for_each(|path| fs::create_dir(path).unwrap());
    let address = format!("127.0.0.1:{}", free_ports(1));
    let own =
        |text: &str| text.replace("127.0.0.1:8080", &address).replace("/tmp/", &format!("{}/", scratch.display()));
    fs::write(checkout.join("config.toml"), own(&shipped("config.toml"))).unwrap();
    run(Command::new("cp").arg("-r").arg(repository().join("examples")).arg(&checkout)).succeeded();
    run(Command::new("sh").args(["-c", r#"printf %s "$0" >cargo && chmod +x cargo"#, CARGO]).current_dir(&tools))
        .succeeded();
    // Only these programs are there, so an installed `waybill` cannot stand in for a step that the page lacks.
    for program in ["bash", "cat", "cp", "curl", "dirname", "ln", "mkdir", "sed"] {
        let found = run(Command::new("sh").args(["-c", r#"command -v "$0""#, program])).succeeded();
        symlink(found.stdout.trim(), tools.join(program)).unwrap();
    }
    fs::write(scratch.join("variables"), "").unwrap();
    let shell = |script: &str| {
        let mut command = Command::new(tools.join("bash"));
        command.env_clear().env("PATH", &tools).env("TMPDIR", &scratch).env("BINARY", env!("CARGO_BIN_EXE_waybill"));
        command.current_dir(&checkout).args(["--norc", "-euo", "pipefail", "-c"]);
        command
            .arg(format!("exec 2>&1; . $TMPDIR/variables; trap 'export -p >$TMPDIR/variables' EXIT; set -a\n{script}"));
        command
    };

    let (blocks, mut servers, mut count) = (blocks(&shipped(page)), Vec::new(), 0);
    for (place, (language, script)) in blocks.iter().enumerate() {
        assert!(["sh", "text", "toml"].contains(&&**language), "{page} has a block that no test reads: {script}");
        if language != "sh" {
            continue;
        }
        count += 1;
        if SERVERS.contains(&script.trim()) {
            let (server, url) =
                Server::start(&mut shell(&format!("exec {script}")), &scratch.join(format!("{place}.log")));
            run(&mut shell(&format!("curl --fail {url}/readyz {url}/"))).succeeded();
            servers.push(server);
            continue;
        }
        let shown = blocks.get(place + 1).filter(|(language, _)| language == "text").map_or("", |(_, text)| text);
        let ran = run(&mut shell(&own(script)));
        assert_eq!(ran.code, Some(shown.contains("Refused;").into()), "{script}\n{}", ran.stdout);
        assert_printed(shown, &ran.stdout);
    }
    count
}

/// Each piece must be there. An ellipsis or a line's end stands for anything, and any white space for any other.
#[track_caller]
fn assert_printed(shown: &str, printed: &str) {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let whole = squeezed(printed);
    shown.split(['…', '\n']).map(squeezed).fold(whole.as_str(), |rest, piece| {
        rest.split_once(&piece).unwrap_or_else(|| panic!("`{piece}` is not in its place in:\n{printed}")).1
    });
}

#[test]
fn the_readme_does_what_it_says() {
    assert!(follow("README.md") >= 4);
}

#[test]
fn getting_started_does_what_it_says() {
    assert!(follow("docs/getting-started.md") >= 10);
}
