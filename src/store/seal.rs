//! AES-256-GCM, bound to a value's place.
//!
//! Each run draws a salt and derives its own data key from the root secret, then counts its nonces. So no nonce is
//! used twice under a key, however much is sealed, and whether or not the file was copied or rolled back.
//!
//! A sealed value is: salt (12 bytes), nonce counter (8), ciphertext, tag (16).

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use aes_gcm::{
    Aes256Gcm,
    aead::{AeadInOut, KeyInit},
};
use hmac::{Hmac, Mac};
use parking_lot::Mutex;
use sha2::Sha256;

use super::StoreError;

type Salt = [u8; 12];

const EARLIER_KEYS_CACHED: usize = 256;

pub struct Sealer {
    root: Hmac<Sha256>,
    salt: Salt,
    cipher: Aes256Gcm,
    nonces_used: AtomicU64,
    earlier: Mutex<HashMap<Salt, Arc<Aes256Gcm>>>,
}

impl Sealer {
    pub const OVERHEAD: usize = 12 + 8 + 16;

    pub fn new(secret: &[u8; 32]) -> Self {
        let root = <Hmac<Sha256> as hmac::KeyInit>::new_from_slice(secret).expect("HMAC takes a key of any length");
        let salt = rand::random();
        Self { cipher: data_key(&root, &salt), root, salt, nonces_used: AtomicU64::new(0), earlier: Mutex::default() }
    }

    /// A keyed hash. `purpose` keeps the different uses apart.
    pub fn sign(&self, purpose: &str, parts: &[&[u8]]) -> [u8; 32] {
        sign(&self.root, purpose, parts)
    }

    /// Stands for a sensitive value where it must still tell one entity from another.
    pub fn hashed_key(&self, key: &str) -> String {
        hex::encode(&self.sign("record key", &[key.as_bytes()])[..16])
    }

    /// Appends to `out` the sealed form of what `write` appends.
    pub fn seal_into(&self, place: &[u8], out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let counter = self.nonces_used.fetch_add(1, Ordering::Relaxed).to_le_bytes();
        out.extend(self.salt);
        out.extend(counter);
        let start = out.len();
        write(out);
        let tag = self.cipher.encrypt_inout_detached(&nonce(counter).into(), place, (&mut out[start..]).into());
        out.extend(tag.expect("values are far below GCM's limit of 64 GiB"));
    }

    pub fn seal(&self, place: &[u8], plain: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(plain.len() + Self::OVERHEAD);
        self.seal_into(place, &mut out, |out| out.extend_from_slice(plain));
        out
    }

    pub fn open(&self, place: &[u8], sealed: &[u8]) -> Result<Vec<u8>, StoreError> {
        let (salt, rest) = sealed.split_first_chunk::<12>().ok_or(StoreError::Damaged)?;
        let (counter, rest) = rest.split_first_chunk::<8>().ok_or(StoreError::Damaged)?;
        let (body, tag) = rest.split_last_chunk::<16>().ok_or(StoreError::Damaged)?;
        let earlier = (*salt != self.salt).then(|| {
            let mut earlier = self.earlier.lock();
            if earlier.len() > EARLIER_KEYS_CACHED {
                earlier.clear();
            }
            earlier.entry(*salt).or_insert_with(|| Arc::new(data_key(&self.root, salt))).clone()
        });
        let mut plain = body.to_vec();
        let cipher = earlier.as_deref().unwrap_or(&self.cipher);
        cipher
            .decrypt_inout_detached(&nonce(*counter).into(), place, plain.as_mut_slice().into(), &(*tag).into())
            .map_err(|_| StoreError::Damaged)?;
        Ok(plain)
    }

    /// Seals a stored value. Its `stamp` (a time) stays readable, and is authenticated along with the place.
    pub(super) fn seal_at(
        &self,
        place: Place<'_>,
        stamp: u64,
        size: usize,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Vec<u8> {
        let mut out = Vec::with_capacity(8 + Self::OVERHEAD + size);
        out.extend(stamp.to_le_bytes());
        self.seal_into(&place.bytes(stamp), &mut out, write);
        out
    }

    pub(super) fn open_at(&self, place: Place<'_>, stored: &[u8]) -> Result<Vec<u8>, StoreError> {
        self.open(&place.bytes(stamp(stored)), stored.get(8..).unwrap_or_default())
    }
}

/// Where a stored value belongs. Moved anywhere else, it does not open.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Frame(&'a str, u64),
    Item(&'a str, u64),
    Row(&'a str, u128),
}

impl Place<'_> {
    fn bytes(self, stamp: u64) -> smallvec::SmallVec<[u8; 128]> {
        let (shape, name, number) = match self {
            Self::Frame(log, end) => (b'f', log, end.into()),
            Self::Item(lane, number) => (b'i', lane, number.into()),
            Self::Row(space, key) => (b'r', space, key),
        };
        let mut bytes = smallvec::smallvec![shape];
        for part in [&u128::to_le_bytes(number)[..], &stamp.to_le_bytes(), name.as_bytes()] {
            bytes.extend_from_slice(part);
        }
        bytes
    }
}

pub(super) fn stamp(stored: &[u8]) -> u64 {
    stored.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

fn sign(root: &Hmac<Sha256>, purpose: &str, parts: &[&[u8]]) -> [u8; 32] {
    let mut mac = root.clone();
    for part in [purpose.as_bytes()].iter().chain(parts) {
        mac.update(&(part.len() as u32).to_le_bytes());
        mac.update(part);
    }
    mac.finalize().into_bytes().into()
}

fn data_key(root: &Hmac<Sha256>, salt: &Salt) -> Aes256Gcm {
    Aes256Gcm::new(&sign(root, "data key", &[salt]).into())
}

fn nonce(counter: [u8; 8]) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&counter);
    nonce
}
