//! DingTalk, Slack and PagerDuty: each service's message, size limit, pace and errors.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Outcome, Parcel, Shared, webhook};
use crate::{
    catalog::spec::{Channel, Dingtalk, Pagerduty},
    event::derived_id,
};

const DINGTALK_BODY_BYTES: usize = 20_000;
const DINGTALK_BLOCK: Duration = Duration::from_secs(600);
const SLACK_SECTION_CHARACTERS: usize = 3000;
const PAGERDUTY_SUMMARY_CHARACTERS: usize = 1024;
/// An event may be 512 KB in all.
const PAGERDUTY_DETAILS_BYTES: usize = 400_000;

/// For a chat, how much text one message carries. What has piled up goes as one message, up to this.
pub(super) fn text_bytes_max(channel: &Channel) -> Option<usize> {
    match channel {
        Channel::Dingtalk(_) => Some(DINGTALK_BODY_BYTES / 2),
        Channel::Slack(_) => Some(SLACK_SECTION_CHARACTERS),
        _ => None,
    }
}

/// Keeps each receiver within its service's rate, over all the subscriptions that use it.
#[derive(Default)]
pub(super) struct Pacer(Mutex<HashMap<String, VecDeque<Instant>>>);

impl Pacer {
    async fn wait_for_turn(&self, channel: &Channel) {
        // Each period has a margin, because the service counts by arrival.
        let (messages, period) = match channel {
            Channel::Dingtalk(_) => (1, Duration::from_millis(3200)),
            Channel::Slack(_) => (1, Duration::from_millis(1050)),
            _ => (120, Duration::from_secs(62)),
        };
        loop {
            let turn = {
                let mut receivers = self.0.lock();
                let ends = receivers.entry(channel.receiver()).or_default();
                ends.retain(|end| *end > Instant::now());
                if ends.len() < messages {
                    return ends.push_back(Instant::now() + period);
                }
                ends.iter().copied().min()
            };
            tokio::time::sleep_until(turn.unwrap_or_else(Instant::now)).await;
        }
    }

    fn block(&self, channel: &Channel, length: Duration) {
        self.0.lock().entry(channel.receiver()).or_default().push_back(Instant::now() + length);
    }
}

pub(super) async fn send(
    shared: &Shared,
    channel: &Channel,
    subscription: &str,
    parcel: &Parcel,
    text: String,
) -> Outcome {
    shared.pacer.wait_for_turn(channel).await;
    let url = channel.url().unwrap_or_default();
    let posted = match channel {
        Channel::Dingtalk(robot) => {
            let answer = webhook::post(&shared.http, url, dingtalk_body(&text).into(), |request| {
                request.query(&dingtalk_signature(robot))
            })
            .await;
            answer.and_then(|answer| dingtalk_verdict(&answer, || shared.pacer.block(channel, DINGTALK_BLOCK)))
        }
        Channel::Pagerduty(pager) => {
            let body = pagerduty_body(pager, subscription, parcel).to_string();
            webhook::post(&shared.http, url, body.into(), |request| request).await.map(drop)
        }
        _ => webhook::post(&shared.http, url, slack_body(&text).to_string().into(), |request| request).await.map(drop),
    };
    posted.err().unwrap_or(Outcome::Delivered)
}

fn shortened(text: &str, characters_max: usize) -> String {
    match text.chars().nth(characters_max) {
        Some(_) => text.chars().take(characters_max.saturating_sub(1)).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// The limit is on the body's bytes, escapes included.
fn dingtalk_body(text: &str) -> String {
    let body = |characters| json!({"msgtype": "text", "text": {"content": shortened(text, characters)}}).to_string();
    let lengths = std::iter::successors(Some(DINGTALK_BODY_BYTES), |characters| Some(characters * 7 / 8));
    lengths.map(body).find(|body| body.len() <= DINGTALK_BODY_BYTES).unwrap_or_default()
}

fn dingtalk_signature(robot: &Dingtalk) -> Vec<(&'static str, String)> {
    let Some(secret) = robot.secret.as_ref().and_then(|secret| secret.text()) else { return Vec::new() };
    let timestamp = jiff::Timestamp::now().as_millisecond().to_string();
    let sign =
        BASE64_STANDARD.encode(webhook::hmac(secret.as_bytes(), &[timestamp.as_bytes(), b"\n", secret.as_bytes()]));
    vec![("timestamp", timestamp), ("sign", sign)]
}

/// DingTalk answers 200 to failures too.
fn dingtalk_verdict(answer: &[u8], block: impl FnOnce()) -> Result<(), Outcome> {
    let code = serde_json::from_slice::<Value>(answer).ok().and_then(|answer| answer["errcode"].as_i64());
    let reason =
        code.map_or("DingTalk's answer has no errcode".into(), |code| format!("DingTalk answered errcode {code}"));
    match code {
        Some(0) => Ok(()),
        None | Some(-1) => Err(Outcome::Retry(reason, Duration::ZERO)),
        Some(410_100 | 130_101 | 90_030) => {
            block();
            Err(Outcome::Retry(reason, DINGTALK_BLOCK))
        }
        Some(_) => Err(Outcome::Refused(reason)),
    }
}

/// The block is plain text and the fallback is escaped, so that event data can neither ping nor link.
fn slack_body(text: &str) -> Value {
    let text = shortened(text, SLACK_SECTION_CHARACTERS);
    json!({
        "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "mrkdwn": false,
        "blocks": [{"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}}],
    })
}

/// One alert for each subscription and subject, so a retry pages nobody twice and a resolve finds its trigger.
fn pagerduty_body(pager: &Pagerduty, subscription: &str, parcel: &Parcel) -> Value {
    let mut body = json!({
        "routing_key": pager.service_key.text(),
        "event_action": if parcel.is_resolved { "resolve" } else { "trigger" },
        "dedup_key": derived_id([subscription.as_bytes(), parcel.subject.as_bytes()]),
    });
    if !parcel.is_resolved {
        let details =
            serde_json::from_slice::<Value>(&parcel.body).ok().filter(|_| parcel.body.len() <= PAGERDUTY_DETAILS_BYTES);
        body["client"] = "Waybill".into();
        body["payload"] = json!({
            "summary": shortened(&parcel.text, PAGERDUTY_SUMMARY_CHARACTERS),
            "source": shortened(if parcel.subject.is_empty() { subscription } else { &parcel.subject }, 255),
            "severity": pager.severity.unwrap_or_default(),
            "group": subscription,
            "custom_details": details.unwrap_or_else(|| json!({"id": parcel.id})),
        });
    }
    body
}
