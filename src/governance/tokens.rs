//! Making and revoking tokens. They travel between nodes as amendments, like the catalog.

use std::sync::Arc;

use super::{ATTEMPTS_MAX, Amendment, Governance, GovernanceError};
use crate::{
    auth::{ADMIN, Grant, Role, Token},
    catalog::is_plain_name,
};

impl Governance {
    /// Gives the token's text, which is not kept.
    pub async fn create_token(self: &Arc<Self>, grant: Grant, author: &str) -> Result<String, GovernanceError> {
        let is_gateway = grant.consumer_from.is_some() || grant.consumer_claim.is_some();
        let rules = [
            (is_plain_name(&grant.name), "a token's name is up to 128 letters, digits, `.`, `_` and `-`"),
            (
                grant.role != Role::Admin || !grant.is_limited(),
                "an admin token cannot be limited: it could make itself another",
            ),
            (
                grant.role != Role::Send || (grant.topics.is_empty() && grant.rooms.is_empty()),
                "a send token is limited by context, not by topic or room",
            ),
            (grant.role == Role::Send || grant.contexts.is_empty(), "only a send token is limited by context"),
            (
                !grant.contexts.iter().any(|context| context.trim_start_matches('/').starts_with("in/"))
                    || self.catalog().routes().any(|route| route.spec.context.starts_with("/in/")),
                "a context is written without `/in`",
            ),
            (!is_gateway || grant.role == Role::Send, "only a send token can speak for other callers"),
            (
                grant.consumer_from.is_none() || grant.consumer_claim.is_none(),
                "a caller's id comes from a header or from a claim, not both",
            ),
            (
                grant.consumer_from.as_ref().is_none_or(|name| name.parse::<http::HeaderName>().is_ok()),
                "`consumer_from` is not a header's name",
            ),
            (
                grant.consumer_claim.is_none() || self.services.config.gateway.is_some(),
                "`consumer_claim` needs `[gateway] public_key` in the settings",
            ),
        ];
        if let Some((_, broken)) = rules.into_iter().find(|(holds, _)| !holds) {
            return Err(GovernanceError::Invalid(broken.into()));
        }
        let (token, text) = Token::mint(grant);
        self.amend_token(token.grant.name.clone(), Some(token), author).await.map(|()| text)
    }

    pub async fn revoke_token(self: &Arc<Self>, name: &str, author: &str) -> Result<(), GovernanceError> {
        if name == ADMIN {
            return Err(GovernanceError::Invalid(
                "to replace the `admin` token, delete admin.token and restart".into(),
            ));
        }
        self.amend_token(name.into(), None, author).await
    }

    async fn amend_token(
        self: &Arc<Self>,
        name: String,
        token: Option<Token>,
        author: &str,
    ) -> Result<(), GovernanceError> {
        let author = author.to_owned();
        self.exclusively(move |this| async move {
            let mut attempts = 1..ATTEMPTS_MAX;
            loop {
                let head = this.ledger.head();
                match (this.services.tokens.named(&name), &token) {
                    (Some(_), Some(_)) => {
                        return Err(GovernanceError::Exists(format!(
                            "there is already a token named `{name}`; revoke it first"
                        )));
                    }
                    (None, None) => return Err(GovernanceError::NotFound(format!("token `{name}`"))),
                    _ => {}
                }
                match this
                    .enact(Amendment::after(&head, &author, Vec::new(), vec![(name.clone(), token.clone())]), None)
                    .await
                {
                    Err(GovernanceError::Lost) if attempts.next().is_some() => {}
                    outcome => return outcome,
                }
            }
        })
        .await
    }
}
