//! A gateway's signed word on who its caller is: the RS256 JWT in `X-JWT-Assertion`, as WSO2 sends it.
//!
//! WSO2 encodes it in standard base64 by default, and has given `exp` in seconds, in milliseconds and as text. JWT
//! libraries refuse all of that, so the three parts are read here and OpenSSL checks the signature.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use openssl::{
    hash::MessageDigest,
    pkey::{Id, PKey, Public},
    sign::Verifier,
    x509::X509,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::config::{self, TextError};

const CLAIM_PREFIX: &str = "http://wso2.org/claims/";
const CLOCK_LEEWAY_SECONDS: i64 = 60;
/// A gateway sends one assertion with many requests.
const VERIFIED_KEPT: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum GatewayError {
    #[error("setting `gateway.public_key`: {0}")]
    File(#[from] TextError),
    #[error("setting `gateway.public_key`: the file is not an RSA public key or certificate in PEM")]
    NotAKey,
}

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum AssertionError {
    #[error("X-JWT-Assertion is not a JWT signed with RS256 by the gateway's key")]
    Forged,
    #[error("X-JWT-Assertion has expired, is not valid yet, or has no `exp`")]
    Expired,
    #[error("X-JWT-Assertion is from another issuer")]
    Issuer,
    #[error("X-JWT-Assertion has no claim `{0}`")]
    NoClaim(String),
}

pub struct Gateway {
    key: PKey<Public>,
    issuer: Option<String>,
    verified: Mutex<HashMap<String, Value>>,
}

impl Gateway {
    pub fn new(settings: &config::Gateway) -> Result<Self, GatewayError> {
        let pem = config::read_text(&settings.public_key, 1 << 20)?;
        let key = PKey::public_key_from_pem(pem.as_bytes()).or_else(|_| X509::from_pem(pem.as_bytes())?.public_key());
        let key = key.ok().filter(|key| key.id() == Id::RSA).ok_or(GatewayError::NotAKey)?;
        Ok(Self { key, issuer: settings.issuer.clone(), verified: Mutex::default() })
    }

    /// The text of a claim, named in full or without WSO2's prefix.
    pub fn claim(&self, assertion: &str, name: &str) -> Result<String, AssertionError> {
        if let Some(claims) = self.verified.lock().get(assertion) {
            return self.read(claims, name);
        }
        let claims = self.verify(assertion).ok_or(AssertionError::Forged)?;
        let mut verified = self.verified.lock();
        if verified.len() >= VERIFIED_KEPT {
            verified.clear();
        }
        self.read(verified.entry(assertion.into()).or_insert(claims), name)
    }

    fn verify(&self, assertion: &str) -> Option<Value> {
        let decode = |part: &str| {
            BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=').replace('+', "-").replace('/', "_")).ok()
        };
        let json = |part: &str| serde_json::from_slice::<Value>(&decode(part)?).ok();
        let (signed, signature) = assertion.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let is_signed = Verifier::new(MessageDigest::sha256(), &self.key)
            .ok()?
            .verify_oneshot(&decode(signature)?, signed.as_bytes())
            .ok()?;
        json(claims).filter(|_| is_signed && json(header).is_some_and(|header| header["alg"] == "RS256"))
    }

    fn read(&self, claims: &Value, name: &str) -> Result<String, AssertionError> {
        let seconds = |claim: &str| {
            let number = claims[claim].as_i64().or_else(|| claims[claim].as_str()?.parse().ok())?;
            Some(if number > 100_000_000_000 { number / 1000 } else { number })
        };
        let now = jiff::Timestamp::now().as_second();
        if seconds("exp").is_none_or(|expires| expires < now - CLOCK_LEEWAY_SECONDS)
            || seconds("nbf") > Some(now + CLOCK_LEEWAY_SECONDS)
        {
            return Err(AssertionError::Expired);
        }
        if self.issuer.as_ref().is_some_and(|issuer| claims["iss"] != **issuer) {
            return Err(AssertionError::Issuer);
        }
        let claim = claims[name].as_str().or(claims[format!("{CLAIM_PREFIX}{name}")].as_str());
        claim.filter(|text| !text.is_empty()).map(String::from).ok_or_else(|| AssertionError::NoClaim(name.into()))
    }
}
