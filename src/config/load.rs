//! Reads the settings and refuses those that cannot work.

use std::path::{Path, PathBuf};

use figment::{
    Figment,
    error::Kind,
    providers::{Env, Format, Serialized, Toml},
    value::Value,
};

use super::{Config, SecretError, TextError, did_you_mean, read_text};

const DEFAULT_FILE: &str = "config.toml";

/// The JSON reader stops at 128 levels, and envelopes and notifications add a few.
pub const DEPTH_MAX: usize = 120;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    File(#[from] TextError),
    #[error("{origin}: {message}")]
    Setting { origin: String, message: String },
    #[error("setting `{0}`: {1}")]
    Secret(String, SecretError),
}

impl Config {
    /// Reads `file`, or `./config.toml` when it is there, and then the environment.
    pub fn load(file: Option<&Path>) -> Result<Self, ConfigError> {
        let file = file.or(Some(Path::new(DEFAULT_FILE)).filter(|default| default.exists()));
        let origin = file.map_or_else(|| "settings".into(), |file| file.display().to_string());
        let text = file.map(|file| read_text(file, 1 << 20)).transpose()?.unwrap_or_default();
        let from_file = Figment::from(Toml::string(&text));
        // Other programs set `WAYBILL_*` too (Kubernetes sets `WAYBILL_PORT`), so only near misses are errors.
        let overrides: Vec<_> = Env::prefixed("WAYBILL_")
            .split("__")
            .iter()
            .map(|(key, text)| (key.to_string(), text))
            .filter(|(key, text)| resembles_a_setting(key) && !is_service_link(key, text))
            .collect();
        let merged = overrides.iter().fold(from_file, |figment, (key, text)| {
            let list = text.starts_with('[').then(|| text.parse::<Value>().ok()).flatten();
            figment.merge(Serialized::default(key, list.unwrap_or_else(|| text.clone().into())))
        });
        let mut config: Self = merged.extract_lossy().map_err(|error| {
            let key = error.path.join(".");
            let variable = overrides.iter().find(|(name, _)| !key.is_empty() && name.starts_with(&key));
            let origin = match (variable, error.path.last().and_then(|name| line_of(name, &text))) {
                (Some((name, _)), _) => format!("WAYBILL_{}", name.replace('.', "__").to_uppercase()),
                (None, Some(line)) => format!("{origin}:{line}"),
                (None, None) => origin.clone(),
            };
            ConfigError::Setting { origin, message: describe(&key, error.kind) }
        })?;
        config.check().map_err(|message| ConfigError::Setting { origin, message })?;
        config.anchor(file.and_then(Path::parent).unwrap_or(Path::new("")));
        config.folder = file.and_then(Path::parent).map(PathBuf::from).unwrap_or_default();
        Ok(config)
    }

    /// Reads the secrets that the settings point to. Only the server needs them.
    pub fn resolve_secrets(&mut self) -> Result<(), ConfigError> {
        let kafka = self.kafka.iter_mut().flat_map(|kafka| &mut kafka.properties);
        let smtp = self.smtp.iter_mut().flat_map(|smtp| &mut smtp.password);
        let named = kafka.map(|(name, secret)| (format!("kafka.properties.{name}"), secret));
        for (name, secret) in named.chain(smtp.map(|secret| ("smtp.password".into(), secret))) {
            secret.resolve(&self.folder).map_err(|error| ConfigError::Secret(name, error))?;
        }
        Ok(())
    }

    fn anchor(&mut self, folder: &Path) {
        let tls = self.tls.iter_mut().flat_map(|tls| [&mut tls.cert, &mut tls.key]);
        let gateway = self.gateway.iter_mut().map(|gateway| &mut gateway.public_key);
        for path in
            self.catalog.iter_mut().chain([&mut self.data_dir]).chain(&mut self.key_file).chain(tls).chain(gateway)
        {
            *path = folder.join(&path);
        }
        let properties = self.kafka.iter_mut().flat_map(|kafka| &mut kafka.properties);
        for (_, value) in properties.filter(|(name, _)| name.starts_with("ssl.") && name.ends_with(".location")) {
            if let super::Secret::Text(path) = value
                && path != "probe"
            {
                *path = folder.join(&path).display().to_string();
            }
        }
    }

    fn check(&self) -> Result<(), String> {
        let limits = &self.limits;
        // A bare number is bytes, and whoever writes `max_size = 4` means a larger unit.
        let sizes = [
            ("outbox.max_size", self.outbox.max_size),
            ("local.max_size", self.local.max_size),
            ("deliveries.max_size", self.deliveries.max_size),
            ("deliveries.destination_size", self.deliveries.destination_size),
            ("rooms.max_size", self.rooms.max_size),
            ("limits.event_size", limits.event_size),
            ("limits.catalog_size", limits.catalog_size),
        ];
        if let Some((name, _)) = sizes.iter().find(|(_, size)| size.0 < 1000) {
            return Err(format!("`{name}` must be at least 1KB; write it with a unit, like `\"4GiB\"`"));
        }
        let rules = [
            (!self.data_dir.as_os_str().is_empty(), "`data_dir` is empty; name a folder, or leave it out"),
            (self.threads != Some(0), "`threads` must be at least 1"),
            (self.outbox.publish_wait.as_millis() > 0, "`outbox.publish_wait` must be more than zero"),
            (self.outbox.retry_every.as_millis() >= 1000, "`outbox.retry_every` must be at least 1s"),
            ((1..=DEPTH_MAX).contains(&limits.json_depth), "`limits.json_depth` must be from 1 to 120"),
            ((1..=DEPTH_MAX).contains(&limits.rule_depth), "`limits.rule_depth` must be from 1 to 120"),
            (limits.event_size <= limits.batch_size, "`limits.event_size` must not exceed `limits.batch_size`"),
            (limits.batch_size.0 <= 1 << 29, "`limits.batch_size` must not exceed 512MiB"),
            (
                limits.batch_size <= limits.bytes_in_flight,
                "`limits.batch_size` must not exceed `limits.bytes_in_flight`",
            ),
            (limits.connections > 0, "`limits.connections` must be at least 1"),
            (limits.request_time.as_millis() > 0, "`limits.request_time` must be more than zero"),
            ((0.0..=1.0).contains(&self.lineage.stale_threshold), "`lineage.stale_threshold` is a share, from 0 to 1"),
            (self.cluster.is_none() || self.kafka.is_some(), "`[cluster]` needs `[kafka]`"),
            (
                self.kafka.as_ref().is_none_or(|kafka| kafka.brokers.iter().any(|broker| !broker.trim().is_empty())),
                "`kafka.brokers` is empty; name a broker, or remove `[kafka]` to keep topics local",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, message)| Err(message.into()))
    }
}

/// Kubernetes describes a service named `waybill-kafka` in variables such as `WAYBILL_KAFKA_PORT`.
fn is_service_link(key: &str, text: &str) -> bool {
    !key.contains('.') && (key.contains("_service_") || key.contains("_port_") || text.starts_with("tcp://"))
}

fn resembles_a_setting(key: &str) -> bool {
    let top = key.split('.').next().unwrap_or(key);
    match Figment::from(Serialized::default(top, 0)).extract::<Config>().map_err(|error| error.kind) {
        Err(Kind::UnknownField(_, known)) => {
            known.iter().any(|name| top.starts_with(name) || strsim::osa_distance(top, name) == 1)
        }
        _ => true,
    }
}

fn line_of(name: &str, text: &str) -> Option<usize> {
    let names =
        |line: &str| line.split(['=', ']']).next().is_some_and(|key| key.trim_matches([' ', '\t', '[']) == name);
    let mut lines = text.lines().enumerate().filter(|(_, line)| names(line));
    lines.next().filter(|_| lines.next().is_none()).map(|(index, _)| index + 1)
}

fn describe(key: &str, kind: Kind) -> String {
    match kind {
        Kind::UnknownField(name, known) => match did_you_mean(&name, known.iter().copied()) {
            hint if hint.is_empty() => format!("unknown setting `{key}`; the settings here are {}", known.join(", ")),
            hint => format!("unknown setting `{key}`{hint}"),
        },
        // The parser's message quotes the line, which may hold a password.
        Kind::Message(message) if key.is_empty() => {
            message.lines().filter(|line| !line.contains('|')).collect::<Vec<_>>().join(": ")
        }
        other => format!("setting `{key}`: {other}"),
    }
}
