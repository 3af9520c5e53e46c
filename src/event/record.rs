//! A topic's record, held in one buffer in the form in which it is stored.
//!
//! Layout, little-endian: partition (u32), key, headers as name and value, an end mark, then the value. Keys, names
//! and header values each have a u32 length first. `ABSENT` stands for no partition, no key, and the end mark.

use bytes::Bytes;

use super::header;

const ABSENT: u32 = u32::MAX;

#[derive(Clone)]
pub struct Record(Bytes);

impl Record {
    /// `capacity` is a guess at the size of the headers and the value.
    pub fn builder(partition: Option<u32>, key: Option<&[u8]>, capacity: usize) -> RecordBuilder {
        let mut builder = RecordBuilder(Vec::with_capacity(12 + key.map_or(0, <[u8]>::len) + capacity));
        builder.0.extend(partition.unwrap_or(ABSENT).to_le_bytes());
        match key {
            Some(key) => builder.sized(key),
            None => builder.0.extend(ABSENT.to_le_bytes()),
        }
        builder
    }

    /// Bytes that are not a record read as an empty one; no accessor panics.
    pub fn from_stored(bytes: Bytes) -> Self {
        Self(bytes)
    }

    pub fn stored(&self) -> &Bytes {
        &self.0
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The partition that the topic's `partition_by` chose.
    pub fn partition(&self) -> Option<u32> {
        self.0.first_chunk().map(|bytes| u32::from_le_bytes(*bytes)).filter(|partition| *partition != ABSENT)
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.after_partition().sized()
    }

    pub fn headers(&self) -> Headers<'_> {
        let mut rest = self.after_partition();
        rest.sized();
        rest
    }

    /// The last header of that name, as Kafka's own clients read it.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers().filter(|(found, _)| *found == name).last().map(|(_, value)| value)
    }

    pub fn header_text(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.header(name)?).ok()
    }

    pub fn id(&self) -> Option<&str> {
        self.header_text(header::ID)
    }

    pub fn value(&self) -> &[u8] {
        let mut rest = self.headers();
        while rest.sized().is_some() {}
        rest.0
    }

    /// A copy for another topic, with one more header and no chosen partition.
    pub fn annotated(&self, name: &str, text: &str) -> Self {
        let mut builder = Self::builder(None, self.key(), self.size() + name.len() + text.len() + 8);
        for (name, value) in self.headers().chain([(name, text.as_bytes())]) {
            builder.header(name, value);
        }
        builder.value(|out| out.extend_from_slice(self.value()))
    }

    fn after_partition(&self) -> Headers<'_> {
        Headers(self.0.get(4..).unwrap_or_default())
    }
}

pub struct Headers<'a>(&'a [u8]);

impl<'a> Headers<'a> {
    fn sized(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        let (bytes, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.0 = rest;
        Some(bytes)
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a str, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        Some((str::from_utf8(self.sized()?).ok()?, self.sized()?))
    }
}

pub struct RecordBuilder(Vec<u8>);

impl RecordBuilder {
    pub fn header(&mut self, name: &str, value: &[u8]) {
        self.sized(name.as_bytes());
        self.sized(value);
    }

    pub fn value(mut self, write: impl FnOnce(&mut Vec<u8>)) -> Record {
        self.0.extend(ABSENT.to_le_bytes());
        write(&mut self.0);
        Record(self.0.into())
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.0.extend((bytes.len() as u32).to_le_bytes());
        self.0.extend_from_slice(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_gives_back_what_went_in_and_any_prefix_of_it_is_safe_to_read() {
        let mut builder = Record::builder(Some(2), Some(b""), 0);
        builder.header("a", b"\xff");
        builder.header("a", b"last");
        let record = builder.value(|out| out.extend(b"{}"));
        assert_eq!((record.partition(), record.key(), record.value()), (Some(2), Some(&b""[..]), &b"{}"[..]));
        assert_eq!((record.headers().count(), record.header_text("a")), (2, Some("last")));
        for length in 0..record.size() {
            let cut = Record::from_stored(record.stored().slice(..length));
            assert!(cut.headers().count() <= 2 && cut.value().len() <= length);
        }
    }
}
