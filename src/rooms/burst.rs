//! Notifications that reached a room together, framed once for all of its listeners.

use std::sync::OnceLock;

use bytes::Bytes;
use tungstenite::protocol::frame::{
    FrameHeader,
    coding::{Data, OpCode},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    EventStream,
    WebSocket,
}

/// Names the place just past a message.
pub(super) fn cursor(store_id: &str, position: u64) -> String {
    format!("{store_id}-{position}")
}

pub(super) struct Burst {
    first: u64,
    notifications: Vec<Bytes>,
    size: usize,
    framed: [OnceLock<Bytes>; 2],
}

impl Burst {
    pub fn new(first: u64, notifications: Vec<Bytes>) -> Self {
        Self { first, size: notifications.iter().map(Bytes::len).sum(), notifications, framed: Default::default() }
    }

    pub fn first(&self) -> u64 {
        self.first
    }

    pub fn end(&self) -> u64 {
        self.first + self.notifications.len() as u64
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn framed(&self, framing: Framing, store_id: &str) -> Bytes {
        let frame = || {
            let mut out = Vec::with_capacity(self.size + self.notifications.len() * 96);
            for (position, notification) in (self.first + 1..).zip(&self.notifications) {
                framing.write(None, notification, &cursor(store_id, position), &mut out);
            }
            out.into()
        };
        self.framed[framing as usize].get_or_init(frame).clone()
    }
}

impl Framing {
    /// Tells a listener that it has missed messages, and how many if that is known.
    pub(super) fn gap(self, cursor: &str, missed: Option<u64>) -> Bytes {
        let mut out = Vec::new();
        self.write(
            Some("gap"),
            serde_json::json!({"gap": {"missed": missed}}).to_string().as_bytes(),
            cursor,
            &mut out,
        );
        out.into()
    }

    /// Writes a JSON object with `cursor` as one more member.
    fn write(self, event: Option<&str>, object: &[u8], cursor: &str, out: &mut Vec<u8>) {
        let (opening, closing) = (object.strip_suffix(b"}").unwrap_or(object), format!(",\"cursor\":\"{cursor}\"}}"));
        match self {
            Self::WebSocket => {
                let header = FrameHeader { opcode: OpCode::Data(Data::Text), ..FrameHeader::default() };
                // Writing to memory cannot fail.
                let _ = header.format((opening.len() + closing.len()) as u64, out);
                out.extend_from_slice(opening);
                out.extend_from_slice(closing.as_bytes());
            }
            Self::EventStream => {
                out.extend(event.map(|name| format!("event: {name}\n")).unwrap_or_default().bytes());
                out.extend(format!("id: {cursor}\ndata: ").bytes());
                // In JSON a line break can only be white space, and here it would end the field.
                out.extend(opening.iter().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte }));
                out.extend(closing.bytes().chain(*b"\n\n"));
            }
        }
    }
}
