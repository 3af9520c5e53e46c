//! Tokens: who a caller is, and what it may reach. Only a token's hash is kept.

mod gateway;
mod ticket;

use std::{collections::HashMap, fmt, io::Write, path::Path, sync::Arc};

use arc_swap::ArcSwap;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use gateway::{AssertionError, Gateway, GatewayError};
pub use ticket::TICKET_LIFE;

use crate::store::{Batch, Store, StoreError, write_private_file};

const SPACE: &str = "tokens";

/// The name of the token in `admin.token`, which belongs to one node and is not in the store.
pub const ADMIN: &str = "admin";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Send,
    Subscribe,
    Read,
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// What a token is for. An empty list sets no limit, and a name that ends in `*` covers all that start with the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub name: String,
    pub role: Role,
    /// Paths under `/in`, each with everything below it.
    #[serde(default)]
    pub contexts: Vec<String>,
    #[serde(default)]
    pub topics: Vec<String>,
    /// Rooms and queues.
    #[serde(default)]
    pub rooms: Vec<String>,
    /// For a gateway: the header that names the caller it speaks for.
    #[serde(default)]
    pub consumer_from: Option<String>,
    /// For a gateway: the claim of its `X-JWT-Assertion` that names the caller.
    #[serde(default)]
    pub consumer_claim: Option<String>,
}

impl Grant {
    pub fn reaches_topic(&self, topic: &str) -> bool {
        covers(&self.topics, topic)
    }

    pub fn reaches_room(&self, room: &str) -> bool {
        covers(&self.rooms, room)
    }

    pub fn reaches_context(&self, path: &str) -> bool {
        let is_under = |context: &String| {
            let mut given = path
                .trim_start_matches('/')
                .split('/')
                .map(|segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy());
            let is_open = |segment: &str| segment == "*" || segment.starts_with('{');
            context
                .split('/')
                .filter(|segment| !segment.is_empty())
                .all(|segment| given.next().is_some_and(|given| is_open(segment) || given == segment))
        };
        self.contexts.is_empty() || self.contexts.iter().any(is_under)
    }

    pub fn is_limited(&self) -> bool {
        !(self.contexts.is_empty() && self.topics.is_empty() && self.rooms.is_empty())
    }
}

fn covers(names: &[String], name: &str) -> bool {
    names.is_empty()
        || names.iter().any(|listed| listed.strip_suffix('*').map_or(listed == name, |prefix| name.starts_with(prefix)))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub grant: Grant,
    pub hash: [u8; 32],
    pub created_at: jiff::Timestamp,
}

impl Token {
    /// A new token, and its text, which is not kept.
    pub fn mint(grant: Grant) -> (Self, String) {
        let text = new_text();
        (Self { grant, hash: hash(&text), created_at: jiff::Timestamp::now() }, text)
    }
}

fn new_text() -> String {
    format!("wb_{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))
}

fn hash(text: &str) -> [u8; 32] {
    Sha256::digest(text).into()
}

#[derive(Clone, Default)]
struct Known {
    by_hash: HashMap<[u8; 32], Arc<Token>, foldhash::fast::RandomState>,
    by_name: std::collections::BTreeMap<String, Arc<Token>>,
}

impl Known {
    fn set(&mut self, name: &str, token: Option<Token>) {
        self.by_name.remove(name).inspect(|old| drop(self.by_hash.remove(&old.hash)));
        if let Some(token) = token.map(Arc::new) {
            self.by_hash.insert(token.hash, token.clone());
            self.by_name.insert(name.into(), token);
        }
    }
}

#[derive(Clone)]
pub struct Tokens {
    known: Arc<ArcSwap<Known>>,
    store: Store,
}

impl Tokens {
    /// Loads the stored tokens, and makes `admin_file` if it is missing.
    pub fn load(store: &Store, admin_file: &Path) -> Result<Self, StoreError> {
        let mut known = Known::default();
        store.scan(SPACE, |_, _, bytes| {
            if let Ok(token) = serde_json::from_slice::<Token>(&bytes) {
                known.set(&token.grant.name.clone(), Some(token));
            }
        })?;
        let admin = match crate::config::read_text(admin_file, 4096).ok().filter(|text| !text.trim().is_empty()) {
            Some(text) => text.trim().to_owned(),
            None => {
                let text = new_text();
                write_private_file(admin_file, |file| writeln!(file, "{text}"))?;
                text
            }
        };
        let (contexts, topics, rooms) = Default::default();
        let grant = Grant {
            name: ADMIN.into(),
            role: Role::Admin,
            contexts,
            topics,
            rooms,
            consumer_from: None,
            consumer_claim: None,
        };
        known.set(ADMIN, Some(Token { grant, hash: hash(&admin), created_at: jiff::Timestamp::now() }));
        Ok(Self { known: Arc::new(ArcSwap::from_pointee(known)), store: store.clone() })
    }

    /// The lookup is by hash, so its timing says nothing about any token's text.
    pub fn verify(&self, text: &str) -> Option<Arc<Token>> {
        self.known.load().by_hash.get(&hash(text)).cloned()
    }

    pub fn is_valid(&self, token: &Token) -> bool {
        self.known.load().by_hash.contains_key(&token.hash)
    }

    pub fn named(&self, name: &str) -> Option<Arc<Token>> {
        self.known.load().by_name.get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Token>> {
        self.known.load().by_name.values().cloned().collect()
    }

    /// Adds a new token, or with `None` a revocation, to a batch. Call [`Self::set`] once that is committed.
    pub fn write(&self, name: &str, token: Option<&Token>, batch: &mut Batch) {
        let key = self.store.key(&[name.as_bytes()]);
        match token {
            Some(token) => batch.put(SPACE, key, serde_json::to_vec(token).unwrap_or_default()),
            None => batch.delete(SPACE, key),
        }
    }

    pub fn set(&self, name: &str, token: Option<&Token>) {
        self.known.rcu(|known| {
            let mut known = Known::clone(known);
            known.set(name, token.cloned());
            known
        });
    }
}
