//! The manual names everything that exists, and its examples load.

use std::{collections::BTreeSet, fs, path::PathBuf};

use regex::Regex;

use crate::{
    shipped,
    support::{Node, repository},
};

/// A page's fenced blocks, each with its language.
pub fn blocks(page: &str) -> Vec<(String, String)> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').unwrap()).map(|(language, text)| (language.into(), text.into())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let files = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "md"));
    files
        .chain([repository().join("README.md")])
        .map(|file| (file.clone(), fs::read_to_string(file).unwrap()))
        .collect()
}

/// What the first group of a pattern finds in a text.
pub fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    let all: BTreeSet<_> =
        Regex::new(pattern).unwrap().captures_iter(text).map(|groups| groups[1].to_owned()).collect();
    assert!(!all.is_empty(), "nothing is like {pattern}");
    all
}

#[test]
fn the_catalogs_and_settings_in_the_manual_load() {
    let node = Node::new("");
    for (file, text) in pages() {
        let blocks = blocks(&text);
        let written_in = |wanted: &'static str| {
            blocks.iter().filter(move |(language, _)| language == wanted).map(|(_, text)| text.as_str())
        };
        let catalogs: Vec<_> =
            written_in("yaml").filter(|text| !text.starts_with("scrape_configs")).chain(["topics: []"]).collect();
        node.write("page.yaml", &catalogs.join("---\n"));
        for settings in written_in("toml").chain([""]) {
            node.write("config.toml", settings);
            let ran = node.cli(&["check", "page.yaml"]);
            assert_eq!((ran.code, &*ran.stderr), (Some(0), ""), "{}", file.display());
        }
    }
}

#[test]
fn every_setting_is_in_the_manual() {
    let (node, page) = (Node::new(""), shipped("docs/settings.md"));
    // Waybill lists a section's settings when it is given one that is like none of them.
    let settings_in = |section: &str| {
        node.write("config.toml", &format!("{section}0 = 0"));
        let said = node.cli(&["status"]).failed().stderr;
        let listed = said.trim().split_once("the settings here are ").map(|(_, names)| names.split(", "));
        listed.into_iter().flatten().map(|name| format!("{section}{name}")).collect::<Vec<_>>()
    };
    let with_inner =
        |name: String| Some(settings_in(&format!("{name}."))).filter(|inner| !inner.is_empty()).unwrap_or(vec![name]);
    let real: BTreeSet<_> = settings_in("").into_iter().flat_map(with_inner).collect();
    assert_eq!(found(r"(?m)^\| `([a-z_.]+)` \|", &page), real);
}

#[test]
fn every_command_and_api_path_is_in_the_manual() {
    let (node, page) = (Node::serving("", ""), shipped("docs/commands.md"));
    let mut commands = found(r"(?m)^  ([a-z-]+)  ", &node.cli(&["--help"]).succeeded().stdout);
    commands.remove("help");
    assert_eq!(found(r"(?m)^\| `([a-z][a-z-]*)[ `]", &page), commands);

    let (api, of_a_kind) = (
        node.get("/api/v1/openapi.json").expect(200),
        Regex::new(r"^/(topics|routes|subscriptions|consumers|event-types)(/\{name\}(/history)?)?$").unwrap(),
    );
    for path in api["paths"].as_object().unwrap().keys().map(|path| path.trim_start_matches("/api/v1")) {
        let path = of_a_kind.replace(path, "/$1");
        assert!(page.contains(&format!("{path}`")), "{path} is not in the manual");
    }
}

#[test]
fn every_metric_and_error_code_is_in_the_manual() {
    let files = walkdir::WalkDir::new(repository().join("src")).into_iter().flatten();
    let source: String = files.filter_map(|entry| fs::read_to_string(entry.path()).ok()).collect();
    assert_eq!(found(r"`(waybill_[a-z_]+)`", &shipped("docs/operations.md")), found(r#""(waybill_[a-z_]+)""#, &source));

    let pages = shipped("docs/sending.md") + &shipped("docs/commands.md");
    for code in found(r#"StatusCode::[A-Z_]+,\s+"([a-z_]+)""#, &source) {
        assert!(pages.contains(&format!("`{code}`")), "{code} is not in the manual");
    }
}

#[test]
fn links_between_pages_lead_somewhere() {
    let link = Regex::new(r"\]\(([\w./-]+\.md)?(?:#([\w-]+))?\)").unwrap();
    for (file, text) in pages() {
        for groups in link.captures_iter(&text) {
            let target = groups.get(1).map_or(file.clone(), |path| file.with_file_name(path.as_str()));
            let page = fs::read_to_string(target).unwrap_or_else(|_| panic!("{}: {}", file.display(), &groups[0]));
            let anchor = |heading: &str| heading.to_lowercase().replace(['`', ','], "").replace(' ', "-");
            let anchors: Vec<_> = found(r"(?m)^#+ (.+)$", &page).iter().map(|heading| anchor(heading)).collect();
            let is_there = groups.get(2).is_none_or(|wanted| anchors.iter().any(|known| known == wanted.as_str()));
            assert!(is_there, "{}: {}", file.display(), &groups[0]);
        }
    }
}
