//! Settings: `config.toml`, overridden by `WAYBILL_*` variables.

mod load;
mod values;

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use bytesize::ByteSize;
use serde::Deserialize;

pub use load::{ConfigError, DEPTH_MAX};
pub use values::{OneOrMany, Secret, SecretError, Span, TextError, decode_text, did_you_mean, nearest, read_text};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    pub data_dir: PathBuf,
    pub key_file: Option<PathBuf>,
    pub catalog: OneOrMany<PathBuf>,
    pub cors_origins: OneOrMany<String>,
    /// Threads that serve HTTP. Kafka's client, the store and subscriptions have their own.
    pub threads: Option<usize>,
    pub tls: Option<Tls>,
    pub kafka: Option<Kafka>,
    pub outbox: Outbox,
    pub local: Local,
    pub deliveries: Deliveries,
    pub rooms: Rooms,
    pub limits: Limits,
    pub naming: Naming,
    pub channels: Channels,
    pub smtp: Option<Smtp>,
    pub gateway: Option<Gateway>,
    pub lineage: Lineage,
    pub cluster: Option<Cluster>,
    pub log: Log,
    /// The folder of the settings file, against which secrets' files are read.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            data_dir: "data".into(),
            key_file: None,
            catalog: OneOrMany::default(),
            cors_origins: OneOrMany::default(),
            threads: None,
            tls: None,
            kafka: None,
            outbox: Outbox::default(),
            local: Local::default(),
            deliveries: Deliveries::default(),
            rooms: Rooms::default(),
            limits: Limits::default(),
            naming: Naming::default(),
            channels: Channels::default(),
            smtp: None,
            gateway: None,
            lineage: Lineage::default(),
            cluster: None,
            log: Log::default(),
            folder: PathBuf::new(),
        }
    }
}

impl Config {
    pub fn store_file(&self) -> PathBuf {
        self.data_dir.join("waybill.redb")
    }

    pub fn admin_token_file(&self) -> PathBuf {
        self.data_dir.join("admin.token")
    }

    /// `key_file`, else the systemd credential `master.key`, else the file in `data_dir`.
    pub fn master_key_file(&self) -> PathBuf {
        let credential =
            std::env::var_os("CREDENTIALS_DIRECTORY").map(|folder| PathBuf::from(folder).join("master.key"));
        let named = self.key_file.clone().or(credential.filter(|file| file.exists()));
        named.unwrap_or_else(|| self.data_dir.join("master.key"))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kafka {
    pub brokers: OneOrMany<String>,
    #[serde(default, deserialize_with = "values::properties")]
    pub properties: BTreeMap<String, Secret>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outbox {
    pub publish_wait: Span,
    pub retry_every: Span,
    pub max_retries: u32,
    pub keep_delivered: Span,
    pub max_size: ByteSize,
}

impl Default for Outbox {
    fn default() -> Self {
        Self {
            publish_wait: Span::millis(500),
            retry_every: Span::seconds(5),
            max_retries: 10,
            keep_delivered: Span::hours(72),
            max_size: ByteSize::gib(4),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Local {
    pub max_size: ByteSize,
}

impl Default for Local {
    fn default() -> Self {
        Self { max_size: ByteSize::gib(4) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Deliveries {
    pub timeout: Span,
    pub retry_for: Span,
    /// The room of one destination. Past it, the subscriptions that feed it pause.
    pub destination_size: ByteSize,
    pub max_size: ByteSize,
}

impl Default for Deliveries {
    fn default() -> Self {
        Self {
            timeout: Span::seconds(10),
            retry_for: Span::hours(24),
            destination_size: ByteSize::mib(256),
            max_size: ByteSize::gib(2),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rooms {
    /// Notifications that each room keeps for clients that resume.
    pub history: u64,
    pub keep: Span,
    pub max_size: ByteSize,
}

impl Default for Rooms {
    fn default() -> Self {
        Self { history: 10_000, keep: Span::hours(24), max_size: ByteSize::mib(512) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub event_size: ByteSize,
    pub batch_size: ByteSize,
    pub json_depth: usize,
    pub rule_depth: usize,
    pub catalog_size: ByteSize,
    pub request_time: Span,
    pub connections: usize,
    pub bytes_in_flight: ByteSize,
    /// Free disk below which nothing new is stored.
    pub disk_reserve: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            event_size: ByteSize::mb(1),
            batch_size: ByteSize::mib(16),
            json_depth: 100,
            rule_depth: 64,
            catalog_size: ByteSize::mib(64),
            request_time: Span::seconds(30),
            connections: 20_000,
            bytes_in_flight: ByteSize::mib(48),
            disk_reserve: ByteSize::mib(64),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Naming {
    pub pattern: String,
    /// The values allowed for a segment of the pattern. A segment that is not listed takes any.
    pub approved: BTreeMap<String, Vec<String>>,
}

impl Default for Naming {
    fn default() -> Self {
        Self { pattern: "<domain>.<kind>.<system>.<operation>".into(), approved: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Channels {
    /// What `subscribe` tokens may use beside rooms and queues: a channel kind, or a URL prefix.
    pub allow: OneOrMany<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Smtp {
    pub host: String,
    pub port: Option<u16>,
    pub from: String,
    #[serde(default)]
    pub security: SmtpSecurity,
    pub username: Option<String>,
    pub password: Option<Secret>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SmtpSecurity {
    #[default]
    Starttls,
    Tls,
    None,
}

/// How a gateway's `X-JWT-Assertion` is verified.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gateway {
    /// A PEM public key or certificate.
    pub public_key: PathBuf,
    pub issuer: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lineage {
    /// The share of mismatched fields that a consumer may have before it is stale.
    pub stale_threshold: f64,
    /// A six-field cron expression, in UTC.
    pub check_schedule: String,
    /// How long a reported read counts.
    pub keep_samples: Span,
}

impl Default for Lineage {
    fn default() -> Self {
        Self { stale_threshold: 0.0, check_schedule: "0 0 3 * * Mon".into(), keep_samples: Span::hours(30 * 24) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    pub name: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    pub level: String,
}

impl Default for Log {
    fn default() -> Self {
        Self { format: LogFormat::Text, level: "info".into() }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}
