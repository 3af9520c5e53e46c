//! W3C trace context.

const LENGTH: usize = 55;

/// A `traceparent` in version 00.
#[derive(Clone, Copy)]
pub struct Traceparent([u8; LENGTH]);

impl Traceparent {
    /// Continues the caller's trace, or starts one when its header is missing, repeated or invalid.
    pub fn continuing<'a>(mut headers: impl Iterator<Item = &'a [u8]>) -> Self {
        headers.next().filter(|_| headers.next().is_none()).and_then(Self::parse).unwrap_or_else(Self::start)
    }

    pub fn start() -> Self {
        let mut text = *b"00-00000000000000000000000000000000-0000000000000000-00";
        let mut random: [u8; 24] = rand::random();
        // Neither id may be all zeros.
        random[15] |= 1;
        random[23] |= 1;
        let _ = hex::encode_to_slice(&random[..16], &mut text[3..35]);
        let _ = hex::encode_to_slice(&random[16..], &mut text[36..52]);
        Self(text)
    }

    fn parse(header: &[u8]) -> Option<Self> {
        let (text, rest) = header.trim_ascii().split_first_chunk::<LENGTH>()?;
        let shaped = text.iter().enumerate().all(|(at, byte)| match at {
            2 | 35 | 52 => *byte == b'-',
            _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
        });
        let ends_well = match &text[..2] {
            b"ff" => false,
            b"00" => rest.is_empty(),
            _ => rest.first().is_none_or(|byte| *byte == b'-'),
        };
        let is_set = |id: &[u8]| id.iter().any(|digit| *digit != b'0');
        (shaped && ends_well && is_set(&text[3..35]) && is_set(&text[36..52])).then(|| {
            let mut text = *text;
            // Only the two lowest flags have a meaning in version 00.
            let flags = char::from(text[54]).to_digit(16).unwrap_or(0) as u8 & 3;
            (text[0], text[1], text[53], text[54]) = (b'0', b'0', b'0', b'0' + flags);
            Self(text)
        })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
