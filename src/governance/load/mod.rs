//! Reading catalog files. Every problem is found in one run, and given its file and line.

mod lines;
mod members;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    catalog::{Kind, Problem, Resource, ResourceId},
    config::{Secret, did_you_mean, read_text},
};

/// What aliases may add to a YAML file. Without a bound, a few lines can expand to gigabytes.
const ALIASED_EVENTS_MAX: usize = 500_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Secrets {
    Read,
    /// For checks that run where the secrets are not.
    Leave,
}

/// Resources that were read, and are not yet checked against each other.
#[derive(Default)]
pub struct Draft {
    /// Each with the file that it is in.
    pub resources: Vec<(Resource, Option<String>)>,
    pub problems: Vec<Problem>,
    sources: Vec<Source>,
    places: HashMap<ResourceId, Place>,
    /// The members that could not be read as written, for the resources that have any.
    gaps: HashMap<ResourceId, Vec<String>>,
}

struct Source {
    label: Option<String>,
    text: String,
}

#[derive(Clone, Copy)]
struct Place {
    source: usize,
    document: usize,
    position: usize,
}

/// Reads YAML, or JSON, as its documents. An error never quotes the text, which may hold secrets.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Box<Problem>> {
    let mut options =
        serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true, with_snippet: false };
    options.alias_limits.max_total_replayed_events = ALIASED_EVENTS_MAX;
    if let Some(budget) = &mut options.budget {
        // The file's size is the limit; these only have to stay out of its way.
        let size = text.len() + ALIASED_EVENTS_MAX;
        (budget.max_events, budget.max_nodes, budget.max_aliases, budget.max_merge_keys, budget.max_documents) =
            (2 * size, size, size, size, size);
        (budget.max_total_scalar_bytes, budget.enforce_alias_anchor_ratio, budget.max_depth) =
            (text.len() + (32 << 20), false, 120);
    }
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        Box::new(Problem {
            line: error.location().map(|location| location.line()),
            ..Problem::general(error.without_snippet(), "Correct the YAML or JSON")
        })
    })
}

impl Draft {
    /// Files, and folders of them. Labels are relative to `base` where they can be.
    pub fn from_paths(paths: &[PathBuf], base: &Path, bytes_max: u64, secrets: Secrets) -> Self {
        let mut draft = Self::default();
        let mut parsed = Vec::new();
        for (file, is_named) in draft.find_files(paths) {
            let label = file.strip_prefix(base).unwrap_or(&file).display().to_string();
            match read_text(&file, bytes_max) {
                // This is what a failed export or copy leaves, and it must not read as "remove everything".
                Ok(text) if text.trim().is_empty() => draft.problems.push(Problem {
                    file: Some(label),
                    ..Problem::general("the file is empty", "Restore it, delete it, or write `topics: []` in it")
                }),
                Ok(text) => parsed.push((parse::<Value>(&text), Source { label: Some(label), text }, file, is_named)),
                Err(error) => draft.problems.push(Problem::general(error, "Check the path and the file")),
            }
        }
        let schema_files = |(documents, _, file, _): &(Result<Vec<Value>, _>, _, PathBuf, _)| {
            let topics = documents.iter().flatten().filter_map(|document| document["topics"].as_array()).flatten();
            topics
                .filter_map(|topic| file.with_file_name(topic["schema_file"].as_str()?).canonicalize().ok())
                .collect::<Vec<_>>()
        };
        let schemas: HashSet<_> = parsed.iter().flat_map(schema_files).collect();
        for (documents, source, file, is_named) in parsed {
            // A folder may also hold schemas and sample payloads.
            let is_catalog = |document: &Value| {
                document.as_object().is_some_and(|lists| {
                    lists.keys().any(|name| {
                        !did_you_mean(name, Kind::ALL.map(Kind::plural)).is_empty() && lists[name].is_array()
                    })
                })
            };
            let is_other_json = !is_named
                && has_extension(&file, &["json"])
                && documents.as_ref().is_ok_and(|documents| !documents.iter().any(is_catalog));
            if !is_other_json && !file.canonicalize().is_ok_and(|file| schemas.contains(&file)) {
                draft.add(source, documents, Some((file.parent().unwrap_or(Path::new("")), bytes_max, secrets)));
            }
        }
        draft.located()
    }

    /// A catalog that came over the API. It can name no file or variable of this machine.
    pub fn from_text(text: String, is_json: bool) -> Self {
        let as_json = is_json.then(|| serde_json::from_str(&text).ok()).flatten();
        let (mut draft, documents) =
            (Self::default(), as_json.map_or_else(|| parse(&text), |document| Ok(vec![document])));
        draft.add(Source { label: None, text }, documents, None);
        draft.located()
    }

    /// One resource that came over the API. What a `GET` adds may be left in.
    pub fn from_one(id: &ResourceId, text: &str) -> Self {
        let mut draft = Self::default();
        match parse::<Value>(text).map(|mut documents| documents.pop()) {
            Ok(Some(Value::Object(mut members))) => {
                members.remove("status");
                if *members.entry("name").or_insert_with(|| (*id.name).into()) != *id.name {
                    draft.problems.push(Problem::new(
                        id,
                        "name",
                        "it differs from the name in the URL",
                        "Make them the same",
                    ));
                }
                draft.add(
                    Source { label: None, text: String::new() },
                    Ok(vec![serde_json::json!({id.kind.plural(): [members]})]),
                    None,
                );
            }
            Ok(_) => {
                draft.problems.push(Problem::new(id, "", "the body is not an object", "Send the resource's members"))
            }
            Err(problem) => draft.problems.push(*problem),
        }
        draft
    }

    pub fn from_resources(resources: Vec<Resource>) -> Self {
        Self { resources: resources.into_iter().map(|resource| (resource, None)).collect(), ..Self::default() }
    }

    pub fn has_files(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Whether it names a resource, be that readable or not.
    pub fn names(&self, id: &ResourceId) -> bool {
        self.places.contains_key(id)
    }

    /// Whether a problem is only the echo of something here that could not be read.
    pub fn explains(&self, problem: &Problem) -> bool {
        let concerns = |gap: &String| {
            problem.member.split('.').next().is_some_and(|member| member == gap || member.is_empty())
                || [format!("`{gap}`"), format!("`{gap}:")].iter().any(|named| problem.remedy.contains(named))
        };
        let topic = problem.missing_topic.as_ref().map(|name| ResourceId::new(Kind::Topic, name));
        topic.is_some_and(|topic| self.gaps.contains_key(&topic))
            || problem.id().and_then(|id| self.gaps.get(&id)).is_some_and(|gaps| gaps.iter().any(concerns))
    }

    /// Each file once, with whether it was named itself.
    fn find_files(&mut self, paths: &[PathBuf]) -> Vec<(PathBuf, bool)> {
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        for path in paths {
            let is_shown =
                |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
            for entry in
                walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
            {
                match entry {
                    Ok(entry)
                        if entry.file_type().is_dir()
                            || (entry.depth() > 0 && !has_extension(entry.path(), &["yaml", "yml", "json"])) => {}
                    Ok(entry) if seen.insert(entry.path().canonicalize().unwrap_or_else(|_| entry.path().into())) => {
                        files.push((entry.path().into(), entry.depth() == 0))
                    }
                    Ok(_) => {}
                    Err(error) => self.problems.push(Problem::general(error, "Check the path")),
                }
            }
        }
        files
    }

    fn add(
        &mut self,
        source: Source,
        documents: Result<Vec<Value>, Box<Problem>>,
        files: Option<(&Path, u64, Secrets)>,
    ) {
        let (number, label, before) = (self.sources.len(), source.label.clone(), self.problems.len());
        self.sources.push(source);
        let documents = documents.map_err(|problem| self.problems.push(*problem)).unwrap_or_default();
        for (document, value) in documents.into_iter().enumerate() {
            for (kind, items) in members::lists(value, &mut self.problems) {
                for (position, item) in items.into_iter().enumerate() {
                    self.add_resource(kind, item, Place { source: number, document, position }, files);
                }
            }
        }
        for problem in &mut self.problems[before..] {
            problem.file.clone_from(&label);
        }
    }

    fn add_resource(&mut self, kind: Kind, item: Value, place: Place, files: Option<(&Path, u64, Secrets)>) {
        let members::Salvage { id, resource, gaps } = members::resource(kind, item, place.position, &mut self.problems);
        if resource.is_none() || !gaps.is_empty() {
            self.gaps.insert(id.clone(), gaps);
        }
        if let Some(first) = self.places.insert(id.clone(), place) {
            let other =
                self.sources[first.source].label.as_ref().map(|file| format!(", first in {file}")).unwrap_or_default();
            return self.problems.push(Problem::new(
                &id,
                "name",
                format!("it is declared twice{other}"),
                "Remove or rename one",
            ));
        }
        let Some(mut resource) = resource else { return };
        let mut report = |member: &str, message: String, remedy: &str| {
            self.problems.push(Problem::new(&id, member, message, remedy))
        };
        if let Resource::Topic(spec) = &mut resource
            && let Some(file) = std::sync::Arc::make_mut(spec).schema_file.take()
        {
            let read = |(folder, bytes_max, _): (&Path, u64, Secrets)| {
                let text = read_text(&folder.join(&file), bytes_max).map_err(|error| error.to_string())?;
                let documents =
                    parse::<Value>(&text).map_err(|problem| format!("{}: {}", file.display(), problem.message))?;
                match <[Value; 1]>::try_from(documents) {
                    Ok([schema]) => Ok(schema),
                    Err(documents) => Err(format!("{} holds {} schemas, not one", file.display(), documents.len())),
                }
            };
            match files.map_or_else(|| Err("the server reads no files on a caller's behalf".into()), read) {
                Ok(_) if spec.schema.is_some() => {
                    report("schema_file", "it has `schema` too".into(), "Keep one of the two")
                }
                Ok(schema) => std::sync::Arc::make_mut(spec).schema = Some(schema.into()),
                Err(message) => {
                    std::sync::Arc::make_mut(spec).schema = Some(Value::Bool(true).into());
                    report("schema_file", message, "Correct the file, or give `schema` in place");
                }
            }
        }
        let holder = if kind == Kind::Route { "callback" } else { "channels" };
        for secret in resource.secrets_mut().into_iter().filter(|secret| secret.text().is_none()) {
            match files {
                Some((folder, _, Secrets::Read)) => {
                    if let Err(error) = secret.resolve(folder) {
                        *secret = Secret::Text(String::new());
                        report(holder, error.to_string(), "Provide the secret where this file is loaded");
                    }
                }
                Some((_, _, Secrets::Leave)) => {}
                None => {
                    *secret = Secret::Text(String::new());
                    report(
                        holder,
                        "the server reads no variable or file on a caller's behalf".into(),
                        "Send the secret's text, or use `waybill apply`",
                    );
                }
            }
        }
        self.resources.push((resource, self.sources[place.source].label.clone()));
    }

    fn located(mut self) -> Self {
        let mut problems = std::mem::take(&mut self.problems);
        self.locate(&mut problems);
        Self { problems, ..self }
    }
}

fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}
