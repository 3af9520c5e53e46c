//! Who a lane delivers to. A lane's name holds no URL, address or secret.

use std::{fmt, sync::Arc};

use crate::catalog::{Catalog, spec::Channel};

pub(super) const SHARE: &str = "to";
pub(super) const PREFIX: &str = "to/";

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Channel {
        subscription: &'a str,
        receiver: &'a str,
    },
    /// Shared by the subscriptions that name it.
    Queue(&'a str),
    /// One for each receiving host.
    Callback(&'a str),
}

impl<'a> Destination<'a> {
    pub fn channel_lane(subscription: &str, channel: &Channel) -> Arc<str> {
        match channel {
            Channel::Queue(name) => Destination::Queue(name).lane(),
            other => Destination::Channel { subscription, receiver: &other.receiver() }.lane(),
        }
    }

    pub fn callback_lane(url: &url::Url) -> Arc<str> {
        let host = crate::event::derived_id([url.origin().ascii_serialization().as_bytes()]);
        Destination::Callback(&hex::encode(&host.as_bytes()[..6])).lane()
    }

    /// No subscription's name has a colon.
    pub fn lane(self) -> Arc<str> {
        match self {
            Self::Channel { subscription, receiver } => format!("{PREFIX}{subscription}/{receiver}"),
            Self::Queue(name) => format!("{PREFIX}:queue/{name}"),
            Self::Callback(host) => format!("{PREFIX}:callback/{host}"),
        }
        .into()
    }

    pub fn of_lane(lane: &'a str) -> Option<Self> {
        Some(match lane.strip_prefix(PREFIX)?.split_once('/')? {
            (":queue", name) => Self::Queue(name),
            (":callback", host) => Self::Callback(host),
            (subscription, receiver) => Self::Channel { subscription, receiver },
        })
    }

    pub fn subscription(self) -> Option<&'a str> {
        if let Self::Channel { subscription, .. } = self { Some(subscription) } else { None }
    }

    /// Where a replay goes: the same lane or, if its address was corrected, the one channel of the same kind.
    pub(super) fn successor(self, catalog: &Catalog) -> Option<Arc<str>> {
        let Self::Channel { subscription, receiver } = self else { return Some(self.lane()) };
        let channels = &catalog.subscription(subscription)?.spec.channels;
        let mut alike = channels.iter().filter(|channel| receiver.split('-').next() == Some(channel.kind()));
        let only_alike = alike.next().filter(|_| alike.next().is_none());
        let channel = channels.iter().find(|channel| channel.receiver() == receiver).or(only_alike)?;
        Some(Self::channel_lane(subscription, channel))
    }
}

impl fmt::Display for Destination<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Channel { subscription, receiver } => write!(out, "{subscription}: {receiver}"),
            Self::Queue(name) => write!(out, "queue {name}"),
            Self::Callback(host) => write!(out, "callback {host}"),
        }
    }
}
