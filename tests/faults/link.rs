//! The link between Waybill and Kafka: a relay on loopback, which the brokers advertise as their own address.

use std::{io::Write, sync::Arc};

use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    sync::watch,
};

use crate::support::{Kafka, free_ports};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Up,
    /// Connections are closed, and new ones too.
    Cut,
    /// Nothing moves, and nobody is told. What was sent arrives when the link is up again.
    Silent,
    /// Requests arrive, and their answers do not.
    OneWay,
}

pub struct Link {
    pub brokers: String,
    state: Arc<watch::Sender<State>>,
    _runtime: Runtime,
}

impl Link {
    /// Gives each broker of a cluster that has not started a second listener, behind the relay.
    pub fn to(kafka: &Kafka) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (state, mut brokers) = (Arc::new(watch::Sender::new(State::Up)), Vec::new());
        for (broker, direct) in (1..).zip(kafka.brokers().split(',')) {
            let (port, file) = (free_ports(2), kafka.path(&format!("{broker}/server.properties")));
            let (near, far) = (format!("127.0.0.1:{port}"), format!("127.0.0.1:{}", port + 1));
            let settings = std::fs::read_to_string(&file).unwrap();
            let settings = settings.replace("\nlisteners=", &format!("\nlisteners=RELAYED://{far},"));
            let mut file = std::fs::File::create(file).unwrap();
            write!(file, "{}", settings.replace("protocol.map=", "protocol.map=RELAYED:PLAINTEXT,")).unwrap();
            writeln!(file, "advertised.listeners=CLIENTS://{direct},RELAYED://{near}").unwrap();
            let (listener, state) = (runtime.block_on(TcpListener::bind(&near)).unwrap(), state.clone());
            runtime.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(relay(client, far.clone(), state.subscribe()));
                }
            });
            brokers.push(near);
        }
        Self { brokers: brokers.join(","), state, _runtime: runtime }
    }

    pub fn set(&self, state: State) {
        self.state.send_replace(state);
    }
}

async fn relay(mut client: TcpStream, broker: String, state: watch::Receiver<State>) -> std::io::Result<()> {
    let mut broker = TcpStream::connect(broker).await?;
    client.set_nodelay(true).and(broker.set_nodelay(true))?;
    let ((from_client, to_client), (from_broker, to_broker), mut cut) = (client.split(), broker.split(), state.clone());
    tokio::select! {
        biased;
        _ = cut.wait_for(|state| *state == State::Cut) => Ok(()),
        ended = pump(from_client, to_broker, state.clone(), &[State::Up, State::OneWay]) => ended,
        ended = pump(from_broker, to_client, state, &[State::Up]) => ended,
    }
}

async fn pump(
    mut from: impl tokio::io::AsyncReadExt + Unpin,
    mut to: impl tokio::io::AsyncWriteExt + Unpin,
    mut state: watch::Receiver<State>,
    open: &[State],
) -> std::io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = from.read(&mut buffer).await? {
        let _ = state.wait_for(|state| open.contains(state)).await;
        to.write_all(&buffer[..count]).await?;
    }
    Ok(())
}
