//! The fault suite: steady traffic through one Waybill to three real brokers, one fault after another, and then the
//! accounts. Each fault waits for a sign that it has bitten, and for traffic to flow again.
//!
//! `FAULTS` and `EVENTS` set its length. `SEED` fixes the faults, their order and their lengths. Where each one falls
//! among the requests is up to the machine.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use rand::{
    RngExt, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};
use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication},
    client::DefaultClientContext,
    types::RDKafkaErrorCode,
};
use rustix::process::Signal;

use crate::{
    ledger::Breaches,
    link::{Link, State},
    machine::{self, Volume},
    support::{Kafka, Node, eventually, until},
    traffic::{CATALOG, DIRECT, PARTITIONS, STORED, Traffic, Worker},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Killed,
    PowerCut,
    BrokerKilled,
    BrokerFrozen,
    LinkCut,
    TooFewReplicas,
    TopicDeleted,
    DiskFull,
    ClockForward,
    ClockBack,
    HangUps,
}

/// Each comes once, and then by these weights. Those that keep Kafka busy for long are the rarer.
const FAULTS: [(Fault, u32); 11] = [
    (Fault::Killed, 5),
    (Fault::PowerCut, 5),
    (Fault::BrokerKilled, 1),
    (Fault::BrokerFrozen, 2),
    (Fault::LinkCut, 6),
    (Fault::TooFewReplicas, 1),
    (Fault::TopicDeleted, 1),
    (Fault::DiskFull, 3),
    (Fault::ClockForward, 2),
    (Fault::ClockBack, 2),
    (Fault::HangUps, 3),
];
const OUTBOX: &str = "[outbox]\nretry_every = \"1s\"\nkeep_delivered = \"10s\"\nmax_size = \"256MiB\"";
const TOPIC_SETTINGS: [(&str, &str); 2] = [("message.timestamp.type", "LogAppendTime"), ("retention.ms", "86400000")];
/// About how long a fault takes, by which the events are spread over the run.
const SECONDS_A_FAULT: u64 = 3;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is a number")))
}

#[test]
#[ignore = "needs real Kafka, libfaketime and root"]
fn no_accepted_event_is_lost_altered_or_reordered_under_random_faults() {
    let (count, events) = (setting("FAULTS", FAULTS.len() as u64), setting("EVENTS", 20_000));
    let seed = setting("SEED", rand::random::<u32>().into());
    println!("SEED={seed} FAULTS={count} EVENTS={events}");
    let mut random = StdRng::seed_from_u64(seed);
    let drawn = std::iter::repeat_with(|| FAULTS.choose_weighted(&mut random, |(_, weight)| *weight).unwrap().0);
    let mut plan: Vec<_> = FAULTS.map(|(fault, _)| fault).into_iter().chain(drawn).take(count as usize).collect();
    plan.shuffle(&mut random);

    let mut rig = Rig::new(seed, events / (count.max(1) * SECONDS_A_FAULT));
    let (started, mut fired) = (Instant::now(), BTreeMap::<_, u32>::new());
    for (number, fault) in (1..).zip(plan) {
        // Events keep pace with faults, so that the last ones do not have a quiet run.
        rig.reach(events * (number - 1) / count);
        rig.inflict(fault, &mut random);
        *fired.entry(fault).or_default() += 1;
        // The next fault meets a backlog that is draining, or direct sending.
        rig.traffic.expect(if random.random() { &["published"] } else { &["published", "queued"] });
        let (accepted, breaches) = {
            let ledger = rig.traffic.books.ledger.lock();
            (ledger.accepted, ledger.breaches())
        };
        println!("{:>5}s  {number:>3}  {fault:?}: {accepted} accepted", started.elapsed().as_secs());
        // Events that are still on their way look lost or invented.
        assert_eq!(Breaches { lost: 0, invented: 0, ..breaches }, Breaches::default());
    }
    rig.reach(events);
    rig.whole_cluster();
    rig.traffic.expect(&["published"]);
    rig.traffic.expect(&["stored first"]);
    let _held = rig.traffic.settle();
    until("the outbox to empty", || rig.node.status()["outbox"]["waiting"] == 0);

    let ledger = rig.traffic.books.ledger.lock();
    println!("Faults: {fired:?}\nRequests: {:?}", rig.traffic.books.answers.lock());
    println!(
        "Events: {} accepted, {} refused, {} with no answer, {} repeats\n{:?}",
        ledger.accepted,
        ledger.refused,
        ledger.unknown,
        ledger.repeats,
        ledger.breaches()
    );
    assert!(!fired.is_empty(), "no fault fired");
    assert_eq!(ledger.breaches(), Breaches::default());
    assert_eq!(rig.node.status()["dead_letters"], 0);
    assert!(!rig.node.log().contains("panicked"));
}

/// Its parts are dropped in this order.
struct Rig {
    volume: Volume,
    node: Node,
    traffic: Traffic,
    readers: BTreeMap<&'static str, Worker>,
    link: Link,
    admin: Admin,
    /// A killed broker starts again while other faults go on.
    restarting: Option<JoinHandle<()>>,
    kafka: Arc<Kafka>,
    clock_days: i64,
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = self.restarting.take().map(JoinHandle::join);
    }
}

impl Rig {
    fn new(seed: u64, rate: u64) -> Self {
        let kafka = Arc::new(Kafka::formatted(3, false));
        let link = Link::to(&kafka);
        kafka.start(None);
        let admin = Admin::of(&kafka);
        [DIRECT, STORED].into_iter().for_each(|topic| admin.create(topic));
        let mut node = Node::new(&format!("[kafka]\nbrokers = \"{}\"\n{OUTBOX}", link.brokers));
        let volume = Volume::under(&node, 512);
        machine::watch_writes(&mut node);
        machine::loosen_clock(&mut node);
        node.start();
        node.apply(CATALOG).expect(200);
        let traffic = Traffic::to(&node, seed, rate);
        let readers = [DIRECT, STORED].map(|topic| (topic, traffic.read(&kafka.brokers(), topic))).into();
        traffic.expect(&["published"]);
        Self { volume, node, traffic, readers, link, admin, restarting: None, kafka, clock_days: 0 }
    }

    fn reach(&self, events: u64) {
        while self.traffic.books.ledger.lock().accepted < events {
            self.traffic.expect(&["published", "queued"]);
        }
    }

    /// Waits until every broker is in sync, since no promise of Kafka's holds with two of three gone.
    fn whole_cluster(&mut self) {
        self.restarting.take().into_iter().for_each(|thread| thread.join().unwrap());
        until("all replicas to be in sync", || self.admin.in_sync(DIRECT) == Some(3));
    }

    /// A broker that leads one of the direct topic's partitions.
    fn victim(&mut self, choice: usize) -> u16 {
        self.whole_cluster();
        eventually("a leader", || u16::try_from(self.admin.partitions(DIRECT)?[choice].0).ok())
    }

    fn outage(&self, state: State) {
        self.link.set(state);
        self.traffic.expect(&["queued", "full"]);
    }

    fn inflict(&mut self, fault: Fault, random: &mut StdRng) {
        let (length, choice) = (Duration::from_millis(random.random_range(0..800)), random.random_range(0..3));
        let (hold, outage) = (|| std::thread::sleep(length), [State::Cut, State::Silent, State::OneWay][choice]);
        // Most faults of the node's own bite harder while it has a backlog.
        let is_during_outage: bool = random.random();
        match fault {
            Fault::Killed | Fault::PowerCut => {
                is_during_outage.then(|| self.outage(outage));
                hold();
                if fault == Fault::Killed {
                    machine::crash(&mut self.node)
                } else {
                    machine::cut_power(&mut self.node)
                }
                self.node.start();
            }
            Fault::LinkCut => {
                self.outage(outage);
                hold();
                // What the link held is lost, or arrives late.
                is_during_outage.then(|| self.outage(State::Cut));
            }
            Fault::DiskFull => {
                is_during_outage.then(|| self.outage(outage));
                self.volume.fill();
                self.traffic.expect(&["full", "outcome_unknown"]);
                hold();
                self.volume.make_room();
                self.traffic.expect(&["stored first"]);
            }
            Fault::ClockForward | Fault::ClockBack => {
                is_during_outage.then(|| self.outage(outage));
                self.clock_days += if fault == Fault::ClockForward { 1 } else { -1 };
                machine::set_clock(&self.node, self.clock_days);
                hold();
            }
            Fault::HangUps => {
                is_during_outage.then(|| self.outage(outage));
                self.traffic.books.are_callers_hanging_up.store(true, Relaxed);
                self.traffic.expect(&["hung up"]);
                hold();
                self.traffic.books.are_callers_hanging_up.store(false, Relaxed);
            }
            Fault::BrokerKilled => {
                let (broker, kafka) = (self.victim(choice), self.kafka.clone());
                kafka.signal(broker, Signal::KILL);
                until("Kafka to miss the broker", || self.admin.in_sync(DIRECT).is_some_and(|count| count < 3));
                self.restarting = Some(std::thread::spawn(move || kafka.start(Some(broker))));
            }
            Fault::BrokerFrozen => {
                let broker = self.victim(choice);
                self.kafka.signal(broker, Signal::STOP);
                self.traffic.expect(&["queued"]);
                std::thread::sleep(length * 5);
                self.kafka.signal(broker, Signal::CONT);
            }
            Fault::TooFewReplicas => {
                let broker = self.victim(choice);
                self.admin.require_replicas(DIRECT, "3");
                self.kafka.signal(broker, Signal::STOP);
                until("a replica to fall out", || self.admin.in_sync(DIRECT).is_some_and(|count| count < 3));
                self.traffic.expect(&["queued"]);
                hold();
                self.kafka.signal(broker, Signal::CONT);
                self.admin.require_replicas(DIRECT, "2");
            }
            Fault::TopicDeleted => {
                self.whole_cluster();
                let topic = if choice == 0 { STORED } else { DIRECT };
                // Kafka drops what it holds, so that is read first.
                let held = self.traffic.settle();
                self.readers.remove(topic);
                is_during_outage.then(|| self.link.set(State::Cut));
                self.admin.delete(&self.kafka, topic);
                drop(held);
                self.traffic.expect(&["stored first"]);
                self.link.set(State::Up);
                hold();
                self.admin.create(topic);
                self.readers.insert(topic, self.traffic.read(&self.kafka.brokers(), topic));
            }
        }
        self.link.set(State::Up);
    }
}

/// Talks to the brokers directly, and asks again until they answer.
struct Admin {
    brokers: String,
    runtime: tokio::runtime::Runtime,
}

impl Admin {
    fn of(kafka: &Kafka) -> Self {
        Self { brokers: kafka.brokers(), runtime: tokio::runtime::Builder::new_current_thread().build().unwrap() }
    }

    /// A new one each time, because a client stays with a frozen broker.
    fn client(&self) -> (AdminClient<DefaultClientContext>, AdminOptions) {
        let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(5)));
        (ClientConfig::new().set("bootstrap.servers", &self.brokers).create().unwrap(), options)
    }

    /// Each partition's leader, and how many replicas are in sync.
    fn partitions(&self, topic: &str) -> Option<Vec<(i32, usize)>> {
        let metadata = self.client().0.inner().fetch_metadata(Some(topic), Duration::from_secs(1)).ok()?;
        let partitions = metadata.topics()[0].partitions().iter();
        Some(partitions.map(|partition| (partition.leader(), partition.isr().len())).collect::<Vec<_>>())
            .filter(|partitions| !partitions.is_empty())
    }

    fn in_sync(&self, topic: &str) -> Option<usize> {
        self.partitions(topic)?.into_iter().map(|(_, count)| count).min()
    }

    /// Waybill may have been quicker.
    fn create(&self, topic: &str) {
        let new = [NewTopic {
            config: TOPIC_SETTINGS.into(),
            ..NewTopic::new(topic, PARTITIONS, TopicReplication::Fixed(3))
        }];
        until("the topic to be created", || {
            let (client, options) = self.client();
            let results = self.runtime.block_on(client.create_topics(&new, &options));
            matches!(results.as_deref(), Ok([Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists))]))
        });
        until("the topic to be known", || self.partitions(topic).is_some());
    }

    /// Returns once no broker takes records for the topic that was. It asks only once: a second time could hit the next.
    fn delete(&self, kafka: &Kafka, topic: &str) {
        let ids = || {
            let files = (1..=3).flat_map(|broker| {
                (0..PARTITIONS).map(move |partition| format!("{broker}/data/{topic}-{partition}/partition.metadata"))
            });
            files.filter_map(|file| std::fs::read(kafka.path(&file)).ok()).collect::<Vec<_>>()
        };
        let old = ids();
        assert!(!old.is_empty());
        let (client, options) = self.client();
        let time = Some(Duration::from_secs(60));
        let options = options.request_timeout(time).operation_timeout(time);
        self.runtime.block_on(client.delete_topics(&[topic], &options)).unwrap().remove(0).unwrap();
        until("every broker to drop the topic", || ids().iter().all(|id| !old.contains(id)));
    }

    fn require_replicas(&self, topic: &str, count: &str) {
        let entries = TOPIC_SETTINGS.into_iter().chain([("min.insync.replicas", count)]).collect();
        let change = [AlterConfig { specifier: ResourceSpecifier::Topic(topic), entries }];
        until("the topic to be altered", || {
            let (client, options) = self.client();
            matches!(self.runtime.block_on(client.alter_configs(&change, &options)).as_deref(), Ok([Ok(_)]))
        });
    }
}
