//! Rooms on the wire: server-sent events, or a WebSocket.
//!
//! Messages are framed once for a whole room, so this writes bytes and not messages. Of what a client sends on a
//! WebSocket, only pings and the close matter.

use std::{
    io::{self, Cursor, IoSlice},
    sync::Arc,
    time::Duration,
};

use axum::{
    Extension,
    body::Body,
    extract::{Path, Query, Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{Instant, Interval},
};
use tungstenite::protocol::frame::{
    Frame, FrameHeader,
    coding::{Control, OpCode},
};

use super::{
    Shared,
    problem::Problem,
    server::{Seat, Stream},
};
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

struct Member {
    api: Shared,
    token: Arc<Token>,
    listener: Listener,
    heartbeat: Interval,
}

impl Member {
    /// What to write next, where nothing means a heartbeat. `None` ends the connection. Dropping the future loses nothing.
    async fn next(&mut self) -> Option<Vec<Bytes>> {
        let frames = tokio::select! {
            biased;
            frames = self.listener.next() => frames.ok()?,
            _ = self.heartbeat.tick() => Vec::new(),
        };
        self.api.services().tokens.is_valid(&self.token).then_some(frames)
    }
}

/// Join a room
///
/// Server-sent events, or a WebSocket on upgrade. A browser passes `ticket` in the query in place of a token.
#[utoipa::path(get, path = "/rooms/{room}", tag = "subscriptions", security(("token" = ["subscribe"])), params(("room" = String, Path), Resume),
    responses((status = 200, description = "One notification a message", content_type = "text/event-stream")))]
pub(super) async fn join(
    State(api): State<Shared>,
    Extension(token): Extension<Arc<Token>>,
    Extension(seat): Extension<Seat>,
    Path(room): Path<String>,
    Query(resume): Query<Resume>,
    mut request: Request,
) -> Result<Response, Problem> {
    check(&token, &room)?;
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    let key = header("sec-websocket-key")
        .filter(|_| header("upgrade").is_some_and(|protocol| protocol.eq_ignore_ascii_case("websocket")));
    let after = header("last-event-id").or(resume.after.as_deref()).filter(|cursor| !cursor.is_empty());
    let listener =
        api.services().rooms.join(&room, after, if key.is_some() { Framing::WebSocket } else { Framing::EventStream });
    let (cursor, stopping) = (listener.cursor(), api.stopping.clone());
    let mut member =
        Member { heartbeat: tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT), api, token, listener };
    member.heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let Some(accept) = key.map(|key| tungstenite::handshake::derive_accept_key(key.as_bytes())) else {
        // A block with an id and no data gives the browser its place, so a reconnect before any message has no hole.
        let opening = stream::iter([Bytes::from(format!("retry: 1000\nid: {cursor}\n\n"))]);
        let messages = stream::unfold(member, |mut member| async {
            let frames = member.next().await?;
            Some((stream::iter(if frames.is_empty() { vec![Bytes::from_static(b":\n\n")] } else { frames }), member))
        });
        let body = Body::from_stream(
            opening.chain(messages.flatten()).take_until(stopping.cancelled_owned()).map(io::Result::Ok),
        );
        return Ok((
            [("content-type", "text/event-stream"), ("x-accel-buffering", "no"), ("waybill-cursor", &cursor)],
            body,
        )
            .into_response());
    };
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        // Taking the bare stream lets go of the buffers that HTTP needed.
        let Some((mut stream, unread)) = upgrade
            .await
            .ok()
            .and_then(|upgraded| upgraded.downcast::<TokioIo<Stream>>().ok())
            .map(|parts| (parts.io.into_inner(), parts.read_buf.to_vec()))
        else {
            return;
        };
        let _ = stopping.run_until_cancelled(converse(&mut stream, unread, &mut member)).await;
        drop(seat);
    });
    let headers =
        [(header::CONNECTION, "upgrade"), (header::UPGRADE, "websocket"), (header::SEC_WEBSOCKET_ACCEPT, &accept)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers, [("waybill-cursor", cursor.as_str())]).into_response())
}

async fn converse(stream: &mut Stream, mut unread: Vec<u8>, member: &mut Member) -> io::Result<()> {
    let mut scratch = [0; 128];
    loop {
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
        tokio::select! {
            count = stream.read(&mut scratch) => match count? {
                0 => return Ok(()),
                count => unread.extend_from_slice(&scratch[..count]),
            },
            frames = member.next() => match frames {
                Some(frames) if frames.is_empty() => write(stream, &[framed(Frame::ping(Bytes::new()))]).await?,
                Some(frames) => write(stream, &frames).await?,
                None => return write(stream, &[framed(Frame::close(None))]).await,
            },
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
