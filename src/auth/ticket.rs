//! Tickets: what a browser puts in a room's URL, since it cannot set a header.
//!
//! A ticket is `NAME~EXPIRY~SIGNATURE`. It opens one room, holds for many connections, and dies with its token.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Token, Tokens};

pub const TICKET_LIFE: SignedDuration = SignedDuration::from_hours(24);

impl Tokens {
    pub fn ticket(&self, token: &Token, room: &str, expires: Timestamp) -> String {
        let expires = expires.as_second().to_string();
        let signature = self.store.common_sealer().sign("ticket", &[&token.hash, room.as_bytes(), expires.as_bytes()]);
        format!("{}~{expires}~{}", token.grant.name, hex::encode(&signature[..20]))
    }

    pub fn verify_ticket(&self, ticket: &str, room: &str) -> Option<Arc<Token>> {
        let mut parts = ticket.split('~');
        let token = self.named(parts.next()?)?;
        let expires =
            Timestamp::from_second(parts.next()?.parse().ok()?).ok().filter(|expires| *expires > Timestamp::now())?;
        let expected = self.ticket(&token, room, expires);
        (expected.len() == ticket.len() && openssl::memcmp::eq(expected.as_bytes(), ticket.as_bytes())).then_some(token)
    }
}
