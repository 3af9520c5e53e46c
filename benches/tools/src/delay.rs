//! A long wire between two loopback ports: every byte arrives late, and bandwidth is left alone.

use std::{io, net::Ipv4Addr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::mpsc,
    time::{Instant, sleep_until},
};

use crate::Result;

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_IN_FLIGHT: usize = 4096;

async fn carry(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, one_way: Duration) -> io::Result<()> {
    let (enter, mut leave) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let read = async move {
        loop {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            if from.read_buf(&mut chunk).await? == 0 || enter.send((Instant::now() + one_way, chunk)).await.is_err() {
                return Ok(());
            }
        }
    };
    let write = async move {
        while let Some((due, chunk)) = leave.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to.write_all(&chunk).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}

async fn connect(mut near: TcpStream, upstream: u16, one_way: Duration) -> io::Result<()> {
    let mut far = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream)).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let ((near_in, near_out), (far_in, far_out)) = (near.split(), far.split());
    tokio::try_join!(carry(near_in, far_out, one_way), carry(far_in, near_out, one_way)).map(drop)
}

pub async fn serve(port: u16, upstream: u16, one_way: Duration) -> Result {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    loop {
        tokio::spawn(connect(listener.accept().await?.0, upstream, one_way));
    }
}
