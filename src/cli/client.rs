//! Calls a running server.

use std::{
    error::Error,
    net::{Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Method,
    blocking::{RequestBuilder, Response},
};
use serde::de::DeserializeOwned;

use super::{CliError, Context, Outcome};
use crate::{catalog::Kind, config::read_text};

pub(super) struct Client {
    http: reqwest::blocking::Client,
    url: String,
    token: String,
}

/// One segment of a path.
pub(super) fn segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

/// `/events` is where events are traced, so the `events` of a catalog file go by another name.
pub(super) fn collection(kind: Kind) -> &'static str {
    if kind == Kind::Event { "event-types" } else { kind.plural() }
}

impl Context {
    pub(super) fn client(&self) -> Outcome<Client> {
        let variable = |name| std::env::var(name).ok().filter(|text| !text.trim().is_empty());
        let (url, token) = (variable("WAYBILL_URL"), variable("WAYBILL_TOKEN"));
        let settings = if url.is_some() && token.is_some() { Default::default() } else { self.settings()? };
        let token = match token {
            Some(token) => token,
            None => read_text(&settings.admin_token_file(), 4096).map_err(|error| {
                CliError::Failed(format!("{error}; start the server first, pass its --config, or set WAYBILL_TOKEN"))
            })?,
        };
        let mut address = settings.listen;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        // This machine's own server is trusted as it would be without TLS. Its certificate is for another name.
        let is_own = url.is_none() && address.ip().is_loopback();
        let url =
            url.unwrap_or_else(|| format!("{}://{address}", if settings.tls.is_some() { "https" } else { "http" }));
        let builder = reqwest::blocking::Client::builder()
            .timeout(None)
            .connect_timeout(Duration::from_secs(10))
            .tls_danger_accept_invalid_certs(is_own);
        let is_loopback = is_own || ["://127.", "://localhost", "://[::1]"].iter().any(|host| url.contains(host));
        let http = if is_loopback { builder.no_proxy() } else { builder }
            .build()
            .map_err(|error| CliError::Failed(error.to_string()))?;
        Ok(Client { http, url: url.trim_end_matches('/').into(), token: token.trim().into() })
    }
}

impl Client {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub fn api(&self, method: Method, path: &str) -> RequestBuilder {
        self.request(method, &format!("/api/v1/{path}"))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.api(Method::GET, path)
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.api(Method::POST, path)
    }
}

pub(super) trait Call: Sized {
    /// Any answer but a success is an error.
    fn answer(self) -> Outcome<Response>;

    fn text(self) -> Outcome<String> {
        self.answer()?.text().map_err(unreached)
    }

    fn parsed<T: DeserializeOwned>(self) -> Outcome<T> {
        Ok(serde_json::from_str(&self.text()?)?)
    }
}

impl Call for RequestBuilder {
    fn answer(self) -> Outcome<Response> {
        let response = self.send().map_err(unreached)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let text = response.text().map_err(unreached)?;
        let problem =
            serde_json::from_str::<serde_json::Value>(&text).ok().filter(|problem| problem["detail"].is_string());
        Err(problem.map_or_else(|| CliError::Failed(format!("the answer was {status}: {text}")), CliError::Refused))
    }
}

pub(super) fn unreached(error: reqwest::Error) -> CliError {
    let cause = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default();
    let server = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_else(|| "the server".into());
    CliError::Failed(format!("cannot reach {server}: {cause}"))
}
