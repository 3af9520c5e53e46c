//! An amendment on the wire: JSON, compressed, cut to fit records, and each part sealed.

use std::collections::HashMap;

use bytes::Bytes;
use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    event::Record,
    governance::Amendment,
    store::{self, Sealer, StoreError},
};

#[derive(Serialize, Deserialize)]
struct Part {
    amendment: Uuid,
    is_last: bool,
    bytes: Bytes,
}

pub(super) fn split(amendment: &Amendment, sealer: &Sealer, topic: &str, bytes_max: usize) -> Vec<Record> {
    let mut packer = std::io::BufWriter::new(DeflateEncoder::new(Vec::new(), Compression::fast()));
    // Writing to memory cannot fail.
    let _ = serde_json::to_writer(&mut packer, amendment);
    let packed = packer.into_inner().ok().and_then(|packer| packer.finish().ok()).unwrap_or_default();
    let count = packed.len().div_ceil(bytes_max);
    let record = |(place, bytes): (usize, &[u8])| {
        let part =
            store::encode(&Part { amendment: amendment.id, is_last: place + 1 == count, bytes: bytes.to_vec().into() });
        Record::builder(Some(0), None, part.len() + Sealer::OVERHEAD)
            .value(|out| sealer.seal_into(topic.as_bytes(), out, |out| out.extend(part)))
    };
    packed.chunks(bytes_max).enumerate().map(record).collect()
}

/// The parts of amendments that are not whole yet. Two nodes' parts may be interleaved.
#[derive(Default)]
pub(super) struct Assembly(HashMap<Uuid, Vec<u8>>);

impl Assembly {
    /// An amendment whose first parts lie before the place where reading began has lost already, and does not unpack.
    pub fn add(&mut self, record: &Record, sealer: &Sealer, topic: &str) -> Result<Option<Amendment>, StoreError> {
        let part: Part = store::decode(&sealer.open(topic.as_bytes(), record.value())?)?;
        self.0.entry(part.amendment).or_default().extend(part.bytes);
        let whole = part.is_last.then(|| self.0.remove(&part.amendment)).flatten();
        Ok(whole
            .and_then(|packed| serde_json::from_reader(std::io::BufReader::new(DeflateDecoder::new(&packed[..]))).ok()))
    }
}
