use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::is_default;
use crate::config::{OneOrMany, Secret};

const PAGERDUTY_URL: &str = "https://events.pagerduty.com/v2/enqueue";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Room(String),
    Queue(String),
    Topic(String),
    Webhook(Webhook),
    Email(Email),
    Dingtalk(Dingtalk),
    Pagerduty(Pagerduty),
    Slack(Slack),
}

#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// It is shown, unless it holds a user or a password.
    pub url: Secret,
    pub secret: Option<Secret>,
    pub max_retries: Option<u32>,
}

#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Email {
    pub to: OneOrMany<String>,
    pub max_retries: Option<u32>,
}

#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dingtalk {
    pub robot_url: Secret,
    pub secret: Option<Secret>,
    pub max_retries: Option<u32>,
}

#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pagerduty {
    #[serde(alias = "routing_key")]
    pub service_key: Secret,
    pub url: Option<String>,
    pub severity: Option<Severity>,
    pub max_retries: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    #[default]
    Error,
    Warning,
    Info,
}

#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slack {
    pub url: Secret,
    pub max_retries: Option<u32>,
}

impl Channel {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Room(_) => "room",
            Self::Queue(_) => "queue",
            Self::Topic(_) => "topic",
            Self::Webhook(_) => "webhook",
            Self::Email(_) => "email",
            Self::Dingtalk(_) => "dingtalk",
            Self::Pagerduty(_) => "pagerduty",
            Self::Slack(_) => "slack",
        }
    }

    /// The URL that it posts to. `None` also while that is a secret that has not been read.
    pub fn url(&self) -> Option<&str> {
        match self {
            Self::Webhook(webhook) => webhook.url.text(),
            Self::Dingtalk(robot) => robot.robot_url.text(),
            Self::Pagerduty(pager) => Some(pager.url.as_deref().unwrap_or(PAGERDUTY_URL)),
            Self::Slack(slack) => slack.url.text(),
            Self::Room(_) | Self::Queue(_) | Self::Topic(_) | Self::Email(_) => None,
        }
    }

    /// Tells one receiver from another without revealing either. A new signing secret is the same receiver.
    pub fn receiver(&self) -> String {
        let address = match self {
            Self::Room(name) | Self::Queue(name) | Self::Topic(name) => return format!("{}-{name}", self.kind()),
            Self::Email(email) => &email.to.join(","),
            Self::Pagerduty(pager) => pager.service_key.text().unwrap_or_default(),
            _ => self.url().unwrap_or_default(),
        };
        format!("{}-{}", self.kind(), hex::encode(&crate::event::derived_id([address.as_bytes()]).as_bytes()[..6]))
    }

    pub fn max_retries(&self) -> Option<u32> {
        match self {
            Self::Webhook(Webhook { max_retries, .. })
            | Self::Email(Email { max_retries, .. })
            | Self::Dingtalk(Dingtalk { max_retries, .. })
            | Self::Pagerduty(Pagerduty { max_retries, .. })
            | Self::Slack(Slack { max_retries, .. }) => *max_retries,
            Self::Room(_) | Self::Queue(_) | Self::Topic(_) => None,
        }
    }

    pub fn secrets_mut(&mut self) -> Vec<&mut Secret> {
        match self {
            Self::Webhook(Webhook { url, secret, .. }) => {
                let parsed = url.text().and_then(|text| Url::parse(text).ok());
                let is_plain = parsed.is_some_and(|url| url.username().is_empty() && url.password().is_none());
                (!is_plain).then_some(url).into_iter().chain(secret).collect()
            }
            Self::Dingtalk(robot) => [&mut robot.robot_url].into_iter().chain(&mut robot.secret).collect(),
            Self::Pagerduty(pager) => vec![&mut pager.service_key],
            Self::Slack(slack) => vec![&mut slack.url],
            Self::Room(_) | Self::Queue(_) | Self::Topic(_) | Self::Email(_) => Vec::new(),
        }
    }
}

/// None of these quotes the URL, which may be a secret.
#[derive(Debug, thiserror::Error, PartialEq)]
pub enum UrlError {
    #[error("it is not an http or https URL")]
    NotHttp,
    #[error("its address is link-local, where clouds keep their credentials, so Waybill does not call it")]
    LinkLocal,
}

/// A URL that Waybill may call. Private and loopback addresses are fine: on-prem receivers have them.
pub fn receiver_url(text: &str) -> Result<Url, UrlError> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(UrlError::NotHttp)?;
    match url.host() {
        Some(Host::Ipv4(address)) if is_link_local(address.into()) => Err(UrlError::LinkLocal),
        Some(Host::Ipv6(address)) if is_link_local(address.into()) => Err(UrlError::LinkLocal),
        _ => Ok(url),
    }
}

pub fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// Whether `url` lies under `prefix`: the same scheme, host, port and user, and whole path segments.
pub fn is_under(url: &Url, prefix: &Url) -> bool {
    let rest = url.path().strip_prefix(prefix.path().trim_end_matches('/'));
    // A receiver may decode the path before it resolves dots, which parsing here has not done.
    let decoded = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
    let climbs = decoded.split(['/', '\\', ';']).any(|segment| segment == "..");
    url.origin() == prefix.origin()
        && (url.username(), url.password()) == (prefix.username(), prefix.password())
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        && !climbs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_addresses_are_refused_however_they_are_written() {
        for url in ["http://169.254.1.1/", "http://0xa9fe0101/", "http://[fe80::1]/", "http://[::ffff:169.254.1.1]/"] {
            assert_eq!(receiver_url(url), Err(UrlError::LinkLocal), "{url}");
        }
        for url in ["http://10.0.0.1/", "http://127.0.0.1:1/", "https://alerts.example/"] {
            assert!(receiver_url(url).is_ok(), "{url}");
        }
    }

    #[test]
    fn a_prefix_admits_only_its_own_host_and_path() {
        let admits = |url: &str| is_under(&url.parse().unwrap(), &"https://app.example/hooks".parse().unwrap());
        assert!(admits("https://APP.example:443/hooks") && admits("https://app.example/hooks/1?x=y"));
        for url in [
            "https://app.example.other.example/hooks",
            "https://app.example@other.example/hooks",
            "https://user@app.example/hooks",
            "http://app.example/hooks",
            "https://app.example:8443/hooks",
            "https://app.example/hooks-admin",
            "https://app.example/hooks/../admin",
            "https://app.example/hooks/%2e%2e/admin",
            "https://app.example/hooks/..%2fadmin",
            "https://app.example/hooks/..;/admin",
        ] {
            assert!(!admits(url), "{url}");
        }
    }
}
