//! Fills a room with sockets, posts events, and times each from its `POST` to every socket.
//!
//! It prints `ready` once all have joined, and starts on a line from standard input, so that the caller can leave
//! the joining out of the server's CPU time. It keeps the sockets until standard input closes. Frames are not decoded:
//! each event carries a numbered mark, which is looked for in the raw stream, the same way for every server.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    io,
    net::Ipv4Addr,
    pin::Pin,
    rc::Rc,
    task::{Poll, ready},
    time::Duration,
};

use memchr::memmem::Finder;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, ReadBuf},
    net::TcpStream,
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};

use crate::{Result, print_latencies};

const PUBLISHERS: usize = 16;
const JOINING_AT_ONCE: usize = 128;
const DIGITS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Plan {
    pub websocket: bool,
    pub port: u16,
    pub room: String,
    pub publish: String,
    pub token: String,
    pub sockets: usize,
    pub events: usize,
    /// Between one event and the next. Zero sends them as fast as the server answers.
    pub interval: Duration,
    /// The event, with `@MARK@` wherever its mark should go.
    pub template: String,
}

struct Run {
    plan: Plan,
    /// Differs from run to run, so that a room's history cannot be taken for news.
    mark: String,
    sent: Vec<Cell<Instant>>,
    latencies: RefCell<Vec<Duration>>,
    /// One buffer serves all sockets, and so stays in the cache.
    scratch: RefCell<Vec<u8>>,
}

impl Run {
    async fn connect(&self) -> io::Result<TcpStream> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.plan.port)).await?;
        socket.set_nodelay(true)?;
        // Ports in TIME_WAIT would run out on the second round of 16,000.
        socket.set_zero_linger()?;
        Ok(socket)
    }

    fn head(&self, method: &str, path: &str) -> String {
        format!("{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {}\r\n", self.plan.token)
    }

    async fn join(self: Rc<Self>) -> Result<TcpStream> {
        let wish = if self.plan.websocket {
            "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
             Sec-WebSocket-Key: d2F5YmlsbC1iZW5jaC0wMQ==\r\n\r\n"
        } else {
            "Accept: text/event-stream\r\n\r\n"
        };
        let mut socket = BufReader::new(self.connect().await?);
        socket.write_all((self.head("GET", &self.plan.room) + wish).as_bytes()).await?;
        read_head(&mut socket).await?;
        Ok(socket.into_inner())
    }

    async fn publish(self: Rc<Self>, first: usize, started: Instant) -> Result<TcpStream> {
        let mut socket = None;
        for number in (first..self.plan.events).step_by(PUBLISHERS) {
            if !self.plan.interval.is_zero() {
                sleep_until(started + self.plan.interval * u32::try_from(number)?).await;
            }
            let socket = match &mut socket {
                Some(socket) => socket,
                none => none.insert(BufReader::new(self.connect().await?)),
            };
            let body = self.plan.template.replace("@MARK@", &format!("{}{number:0DIGITS$}", self.mark));
            let head = self.head("POST", &self.plan.publish);
            let request = format!("{head}Content-Length: {}\r\n\r\n{body}", body.len());
            self.sent[number].set(Instant::now());
            socket.write_all(request.as_bytes()).await?;
            let mut answer = vec![0; read_head(socket).await?];
            socket.read_exact(&mut answer).await?;
        }
        Ok(socket.ok_or("a publisher had nothing to send")?.into_inner())
    }

    /// Reads until this socket has had every event.
    async fn listen(self: Rc<Self>, mut socket: TcpStream) -> Result<TcpStream> {
        let (finder, width) = (Finder::new(&self.mark), self.mark.len() + DIGITS);
        let (mut seen, mut missing) = (vec![false; self.plan.events], self.plan.events);
        // The end of the last read, too short to hold a whole mark, but perhaps the start of one.
        let mut tail = Vec::new();
        while missing > 0 {
            let length = poll_fn(|context| {
                let mut scratch = self.scratch.borrow_mut();
                let mut buffer = ReadBuf::new(&mut scratch);
                buffer.put_slice(&tail);
                ready!(Pin::new(&mut socket).poll_read(context, &mut buffer))?;
                Poll::Ready(io::Result::Ok(buffer.filled().len()))
            })
            .await?;
            if length == tail.len() {
                return Err(format!("the server closed a socket that lacked {missing} events").into());
            }
            let (now, text) = (Instant::now(), &self.scratch.borrow()[..length]);
            for digits in finder.find_iter(text).filter_map(|at| text.get(at + self.mark.len()..at + width)) {
                let number: usize = str::from_utf8(digits)?.parse()?;
                if !std::mem::replace(&mut seen[number], true) {
                    self.latencies.borrow_mut().push(now - self.sent[number].get());
                    missing -= 1;
                }
            }
            tail.clear();
            tail.extend_from_slice(&text[length.saturating_sub(width - 1)..]);
        }
        Ok(socket)
    }
}

/// Reads a response up to its body, and gives the body's length. Anything but a success or an upgrade is an error.
async fn read_head(socket: &mut BufReader<TcpStream>) -> Result<usize> {
    let (mut line, mut length) = (String::new(), 0);
    socket.read_line(&mut line).await?;
    if !matches!(line.split(' ').nth(1), Some("101" | "200" | "201" | "202")) {
        return Err(format!("the server answered {:?}", line.trim()).into());
    }
    loop {
        line.clear();
        socket.read_line(&mut line).await?;
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => length = value.trim().parse()?,
            Some(_) => {}
            None => return Ok(length),
        }
    }
}

async fn finish(mut tasks: JoinSet<Result<TcpStream>>, patience: Duration) -> Result<Vec<TcpStream>> {
    let mut sockets = Vec::new();
    let all = async {
        while let Some(socket) = tasks.join_next().await {
            sockets.push(socket??);
        }
        Ok(sockets)
    };
    let outcome = timeout(patience, all).await;
    outcome.unwrap_or_else(|_| Err(format!("{} sockets were still waiting after {patience:?}", tasks.len()).into()))
}

pub async fn run(plan: Plan) -> Result {
    let run = Rc::new(Run {
        mark: format!("~{}~", std::process::id()),
        sent: vec![Cell::new(Instant::now()); plan.events],
        latencies: RefCell::new(Vec::with_capacity(plan.events * plan.sockets)),
        scratch: RefCell::new(vec![0; 256 << 10]),
        plan,
    });
    let mut tasks = JoinSet::new();
    while tasks.len() < run.plan.sockets {
        let mut joining = JoinSet::new();
        for _ in 0..JOINING_AT_ONCE.min(run.plan.sockets - tasks.len()) {
            joining.spawn_local(run.clone().join());
        }
        for socket in finish(joining, PATIENCE).await? {
            tasks.spawn_local(run.clone().listen(socket));
        }
    }
    // Lets the last listeners reach their first read before the clock starts.
    tokio::time::sleep(Duration::from_millis(200)).await;
    println!("ready");
    io::stdin().read_line(&mut String::new())?;

    let started = Instant::now();
    for first in 0..PUBLISHERS.min(run.plan.events) {
        tasks.spawn_local(run.clone().publish(first, started));
    }
    let _sockets = finish(tasks, PATIENCE + run.plan.interval * u32::try_from(run.plan.events)?).await?;
    let elapsed = started.elapsed();
    print_latencies(run.latencies.take(), elapsed);
    io::stdin().read_line(&mut String::new())?;
    Ok(())
}
