//! Rooms on the wire: server-sent events, or a WebSocket.
//!
//! Messages are framed once for a whole room, so this writes bytes and not messages, to the bare connection: a listener
//! keeps none of the buffers that HTTP needed. Of what a client sends on a WebSocket, only pings and the close matter.

use std::{
    io::{self, Cursor, IoSlice},
    sync::Arc,
    time::Duration,
};

use axum::{
    Extension,
    extract::{Path, Query, Request},
    http::{Method, StatusCode, header, response::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use serde::Deserialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::Instant,
};
use tungstenite::protocol::frame::{
    Frame, FrameHeader,
    coding::{Control, OpCode},
};

use super::{Shared, problem::Problem, server::Stream};
use crate::{
    auth::Token,
    catalog::is_plain_name,
    rooms::{Framing, Listener},
};

/// Keeps proxies from closing a quiet connection. A revoked token is noticed at the next beat or message.
const HEARTBEAT: Duration = Duration::from_secs(20);
const CLIENT_FRAME_BYTES_MAX: u64 = 4096;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Resume {
    /// The `cursor` of the last message seen. `Last-Event-ID` wins over it.
    after: Option<String>,
}

pub(super) fn check(token: &Token, name: &str) -> Result<(), Problem> {
    match () {
        () if !is_plain_name(name) => Err(Problem::not_found("room or queue with such a name")),
        () if !token.grant.reaches_room(name) => Err(Problem::forbidden("this token does not reach it")),
        () => Ok(()),
    }
}

/// Marks the response to a request that may join. The server then hands the connection to [`attend`].
#[derive(Clone)]
pub(super) struct Admission {
    token: Arc<Token>,
    room: String,
    after: Option<String>,
    framing: Framing,
}

/// Join a room
///
/// Server-sent events, or a WebSocket on upgrade. A browser passes `ticket` in the query in place of a token.
#[utoipa::path(get, path = "/rooms/{room}", tag = "subscriptions", security(("token" = ["subscribe"])), params(("room" = String, Path), Resume),
    responses((status = 200, description = "One notification a message", content_type = "text/event-stream")))]
pub(super) async fn join(
    Extension(token): Extension<Arc<Token>>,
    Path(room): Path<String>,
    Query(resume): Query<Resume>,
    request: Request,
) -> Result<Response, Problem> {
    check(&token, &room)?;
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    let key = header("sec-websocket-key")
        .filter(|_| header("upgrade").is_some_and(|protocol| protocol.eq_ignore_ascii_case("websocket")));
    let after = header("last-event-id").or(resume.after.as_deref()).filter(|cursor| !cursor.is_empty());
    let (framing, mut response) = match key.map(|key| tungstenite::handshake::derive_accept_key(key.as_bytes())) {
        Some(accept) => {
            let headers = [("connection", "upgrade"), ("upgrade", "websocket"), ("sec-websocket-accept", &accept)];
            (Framing::WebSocket, (StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
        }
        None => {
            let headers = [("connection", "close"), ("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
            (Framing::EventStream, headers.into_response())
        }
    };
    if request.method() == Method::GET {
        response.extensions_mut().insert(Admission { token, room, after: after.map(String::from), framing });
    }
    Ok(response)
}

/// Joins the room, and gives the work that answers the request and then carries the room's messages.
pub(super) fn attend(
    api: Shared,
    response: &Parts,
    mut stream: Stream,
    unread: Vec<u8>,
) -> Option<impl Future<Output = ()> + use<>> {
    let Admission { token, room, after, framing } = response.extensions.get().cloned()?;
    let listener = api.services().rooms.join(&room, after.as_deref(), framing);
    let opening = opening(response, &listener.cursor(), framing);
    Some(async move {
        let conversation = async {
            write(&mut stream, &[opening]).await?;
            converse(&mut stream, unread, listener, || api.services().tokens.is_valid(&token)).await?;
            stream.shutdown().await
        };
        api.stopping.run_until_cancelled(conversation).await;
    })
}

/// An event stream has no length: it ends with its connection.
fn opening(response: &Parts, cursor: &str, framing: Framing) -> Bytes {
    let mut bytes = format!("HTTP/1.1 {}\r\nwaybill-cursor: {cursor}\r\n", response.status).into_bytes();
    for (name, value) in response.headers.iter().filter(|(name, _)| *name != header::CONTENT_LENGTH) {
        bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    bytes.extend(b"\r\n");
    if framing == Framing::EventStream {
        // A block with an id and no data gives the browser its place, so a reconnect before any message has no hole.
        bytes.extend(format!("retry: 1000\nid: {cursor}\n\n").bytes());
    }
    bytes.into()
}

async fn converse(
    stream: &mut Stream,
    mut unread: Vec<u8>,
    mut listener: Listener,
    is_allowed: impl Fn() -> bool,
) -> io::Result<()> {
    let (mut scratch, is_websocket) = ([0; 128], listener.framing() == Framing::WebSocket);
    let mut heartbeat = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        if !is_websocket {
            unread.clear();
        }
        while let Some((opcode, payload)) = take_frame(&mut unread)? {
            match opcode {
                OpCode::Control(Control::Ping) => write(stream, &[framed(Frame::pong(payload))]).await?,
                OpCode::Control(Control::Close) => {
                    let header = FrameHeader { opcode, ..FrameHeader::default() };
                    return write(stream, &[framed(Frame::from_payload(header, payload.into()))]).await;
                }
                _ => {}
            }
        }
        let frames = tokio::select! {
            count = stream.read(&mut scratch) => match count? {
                0 => return Ok(()),
                count => {
                    unread.extend_from_slice(&scratch[..count]);
                    continue;
                }
            },
            frames = listener.next() => frames.ok(),
            _ = heartbeat.tick() => {
                Some(vec![if is_websocket { framed(Frame::ping(Bytes::new())) } else { Bytes::from_static(b":\n\n") }])
            }
        };
        match frames.filter(|_| is_allowed()) {
            Some(frames) => write(stream, &frames).await?,
            None if is_websocket => return write(stream, &[framed(Frame::close(None))]).await,
            None => return Ok(()),
        }
    }
}

fn take_frame(unread: &mut Vec<u8>) -> io::Result<Option<(OpCode, Vec<u8>)>> {
    let mut cursor = Cursor::new(&unread[..]);
    let Some((header, length)) = FrameHeader::parse(&mut cursor).map_err(io::Error::other)? else { return Ok(None) };
    let mask = header.mask.filter(|_| length <= CLIENT_FRAME_BYTES_MAX).ok_or(io::ErrorKind::InvalidData)?;
    let (start, end) = (cursor.position() as usize, (cursor.position() + length) as usize);
    Ok((end <= unread.len()).then(|| {
        (
            header.opcode,
            unread.drain(..end).skip(start).zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect(),
        )
    }))
}

fn framed(frame: Frame) -> Bytes {
    let mut bytes = Vec::new();
    // Writing to memory cannot fail.
    let _ = frame.format(&mut bytes);
    bytes.into()
}

async fn write(stream: &mut Stream, frames: &[Bytes]) -> io::Result<()> {
    let mut slices: Vec<_> = frames.iter().map(|frame| IoSlice::new(frame)).collect();
    let mut unwritten = &mut slices[..];
    while !unwritten.is_empty() {
        match stream.write_vectored(unwritten).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => IoSlice::advance_slices(&mut unwritten, count),
        }
    }
    Ok(())
}
