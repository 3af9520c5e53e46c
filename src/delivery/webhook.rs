//! The one HTTP sender: webhooks, callbacks, and the services that are presets of it.

use std::{error::Error, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{
    Client, RequestBuilder, StatusCode,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use sha2::Sha256;

use super::{Outcome, Parcel};
use crate::catalog::spec::{UrlError, is_link_local, receiver_url};

const ANSWER_BYTES_MAX: usize = 16 << 10;
const RETRY_AFTER_MAX: Duration = Duration::from_secs(3600);

pub(super) fn client(timeout: Duration) -> reqwest::Result<Client> {
    Client::builder()
        .timeout(timeout)
        .redirect(reqwest::redirect::Policy::none())
        .dns_resolver(Arc::new(WithoutLinkLocal))
        .user_agent(concat!("waybill/", env!("CARGO_PKG_VERSION")))
        .build()
}

/// Checks the very addresses that are then dialled, so a name cannot pass the check and later point elsewhere.
struct WithoutLinkLocal;

impl Resolve for WithoutLinkLocal {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let usable: Vec<_> = tokio::net::lookup_host((name.as_str(), 0))
                .await?
                .filter(|address| !is_link_local(address.ip()))
                .collect();
            if usable.is_empty() { Err(UrlError::LinkLocal.into()) } else { Ok(Box::new(usable.into_iter()) as Addrs) }
        })
    }
}

pub(super) fn hmac(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().fold(mac, |mac, part| mac.chain_update(part)).finalize().into_bytes().into()
}

/// By Standard Webhooks: a `whsec_` secret is base64, and its bytes are the key. Any other secret is its own key.
fn signature(secret: &str, id: &str, timestamp: &str, body: &[u8]) -> String {
    let decoded = secret
        .strip_prefix("whsec_")
        .and_then(|text| base64::prelude::BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok());
    let key = decoded.as_deref().unwrap_or(secret.as_bytes());
    format!("v1,{}", BASE64_STANDARD.encode(hmac(key, &[id.as_bytes(), b".", timestamp.as_bytes(), b".", body])))
}

pub(super) async fn send(client: &Client, url: &str, secret: Option<&str>, parcel: &Parcel) -> Outcome {
    let timestamp = jiff::Timestamp::now().as_second().to_string();
    let sign = |mut request: RequestBuilder| {
        request = request.header("webhook-id", &parcel.id).header("webhook-timestamp", &timestamp);
        if !parcel.event_types.is_empty() {
            request = request.header("x-onto-event-type", &parcel.event_types);
        }
        let Some(secret) = secret else { return request };
        request
            .header("webhook-signature", signature(secret, &parcel.id, &timestamp, &parcel.body))
            .header("x-onto-signature", hex::encode(hmac(secret.as_bytes(), &[&parcel.body])))
    };
    post(client, url, parcel.body.clone(), sign).await.map_or_else(|outcome| outcome, |_| Outcome::Delivered)
}

/// Posts JSON, and gives the start of a successful answer.
pub(super) async fn post(
    client: &Client,
    url: &str,
    body: Bytes,
    finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
) -> Result<Vec<u8>, Outcome> {
    let url = receiver_url(url).map_err(|error| Outcome::Refused(error.to_string()))?;
    let mut response =
        finish(client.post(url).header(CONTENT_TYPE, "application/json").body(body)).send().await.map_err(unreached)?;
    let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let mut answer = Vec::new();
    // Reading the answer to its end lets the connection be used again.
    while let Some(chunk) = response.chunk().await.ok().flatten().filter(|_| answer.len() < ANSWER_BYTES_MAX) {
        answer.extend_from_slice(&chunk);
    }
    let status = response.status();
    if status.is_success() {
        return Ok(answer);
    }
    let reason = format!("the receiver answered {status}");
    match status.is_server_error() || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status) {
        true => Err(Outcome::Retry(reason, Duration::from_secs(asked.unwrap_or(0)).min(RETRY_AFTER_MAX))),
        false => Err(Outcome::Refused(reason)),
    }
}

/// The innermost cause says what went wrong, and unlike the outer ones does not quote the URL.
fn unreached(error: reqwest::Error) -> Outcome {
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last().unwrap_or(&error);
    match cause.downcast_ref::<UrlError>() {
        Some(refusal) => Outcome::Refused(refusal.to_string()),
        None if error.is_timeout() => Outcome::Retry("the receiver did not answer in time".into(), Duration::ZERO),
        None => Outcome::Retry(format!("the receiver could not be reached: {cause}"), Duration::ZERO),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_matches_the_worked_example() {
        let secret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
        assert_eq!(
            signature(secret, "msg_1", "1700000000", br#"{"a":1}"#),
            "v1,AMaOha7DUT/0J0JMycRuYOBSvbx3WtwLd2khXXbaVj4="
        );
    }

    #[tokio::test]
    async fn a_name_that_does_not_resolve_is_tried_again() {
        struct Failing;
        impl Resolve for Failing {
            fn resolve(&self, _: Name) -> Resolving {
                Box::pin(async { Err("no answer".into()) })
            }
        }
        let client = Client::builder().no_proxy().dns_resolver(Arc::new(Failing)).build().unwrap();
        let outcome = send(&client, "http://localhost/", None, &Parcel::default()).await;
        assert!(matches!(outcome, Outcome::Retry(reason, _) if reason.ends_with("no answer")));
    }

    #[tokio::test]
    async fn a_name_that_resolves_to_a_link_local_address_is_refused_before_any_connection() {
        let resolve = async |name: &str| WithoutLinkLocal.resolve(name.parse().unwrap()).await.map(Iterator::count);
        assert!(resolve("169.254.1.1").await.unwrap_err().is::<UrlError>());
        assert_eq!(resolve("127.0.0.1").await.unwrap(), 1);
    }
}
