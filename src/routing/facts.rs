//! What a route's `when` sees of a request.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::Request;
use crate::{
    catalog::REQUEST_FACTS,
    condition::{Facts, Operand},
    event::{
        cloudevent::Attributes,
        json::{self, Node},
    },
};

pub(super) const CALLBACK_MEMBER: &str = "callbackUrl";
const CREDENTIALS: [&str; 6] =
    ["authorization", "proxy-authorization", "cookie", "x-jwt-assertion", "x-api-key", "apikey"];

pub(super) type Pairs<'a> = [(Cow<'a, str>, Cow<'a, str>)];

#[derive(Clone, Copy)]
pub(super) struct RequestFacts<'a> {
    pub request: &'a Request,
    pub params: &'a [(&'a str, Cow<'a, str>)],
    pub query: &'a Pairs<'a>,
    /// A structured CloudEvent's attributes are seen as the `ce-` headers that binary mode would have had.
    pub cloudevent: Option<&'a Attributes>,
    pub is_async: bool,
    pub payload: Node<'a>,
}

impl Facts for RequestFacts<'_> {
    fn get(&self, path: &[String]) -> Option<Operand<'_>> {
        let Some((root, rest)) = path.split_first() else {
            let whole = REQUEST_FACTS
                .iter()
                .filter_map(|root| Some(((*root).to_owned(), self.get(&[(*root).to_owned()])?.into_value())));
            return Some(Value::Object(whole.collect()).into());
        };
        let fact: Operand<'_> = match (root.as_str(), rest) {
            ("payload", _) => return json::descend(self.payload, rest).map(Operand::from),
            ("headers", [name]) => return self.header(&lower_case(name)),
            ("params", [name]) => {
                return self.params.iter().find(|(found, _)| found == name).map(|(_, value)| (&**value).into());
            }
            ("query", [name]) => {
                return self.query.iter().find(|(found, _)| found == name).map(|(_, value)| (&**value).into());
            }
            ("headers", _) => {
                let visible = self
                    .request
                    .headers
                    .keys()
                    .filter_map(|name| Some((name.to_string(), self.header(name.as_str())?.into_value())));
                Value::Object(visible.collect()).into()
            }
            ("params", _) => self.params_object().into(),
            ("query", _) => self.query_object().into(),
            ("method", _) => self.request.method.as_str().into(),
            ("path", _) => self.request.path().into(),
            ("consumerId", _) => self.request.consumer_id.as_str().into(),
            ("async", _) => Operand::Bool(self.is_async),
            _ => return None,
        };
        fact.descend(rest)
    }
}

impl RequestFacts<'_> {
    fn header(&self, name: &str) -> Option<Operand<'_>> {
        match (self.cloudevent, name.strip_prefix("ce-")) {
            (Some(attributes), Some(attribute)) => attributes.get(attribute).map(Operand::from),
            _ if CREDENTIALS.contains(&name) => None,
            _ => self.request.header(name).map(Operand::from),
        }
    }

    pub fn params_object(&self) -> Value {
        self.params.iter().map(|(name, value)| (*name, &**value)).collect()
    }

    /// A name that is repeated gives a list.
    pub fn query_object(&self) -> Value {
        let mut members = Map::new();
        for (name, value) in self.query.iter().filter(|(name, _)| name != CALLBACK_MEMBER) {
            match members.entry(&**name).or_insert(Value::Null) {
                Value::Array(values) => values.push((**value).into()),
                first @ Value::String(_) => *first = Value::Array(vec![first.take(), (**value).into()]),
                absent => *absent = (**value).into(),
            }
        }
        members.into()
    }
}

fn lower_case(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) { name.to_ascii_lowercase().into() } else { name.into() }
}
