//! Founding a cluster, and who may join it.

use serde_json::json;

use crate::{
    CATALOG, KEY, agree, member, mock, revision, route, settings,
    support::{Node, eventually, read_topic, until},
};

fn ran_alone(brokers: &str, extra_route: &str) -> Node {
    let mut node = member(brokers, KEY);
    node.configure(&format!("[kafka]\nbrokers = \"{brokers}\""));
    node.start();
    node.apply(CATALOG).expect(200);
    node.apply(&route(extra_route, "own")).expect(200);
    node.stop();
    node.configure(&settings(brokers));
    node.start();
    node
}

fn trouble(node: &Node) -> String {
    eventually("trouble with the cluster", || {
        let status = node.status();
        let note = status["attention"].as_array()?.iter().find(|note| note["about"] == "cluster")?;
        note["message"].as_str().map(String::from)
    })
}

#[test]
fn a_node_that_ran_alone_founds_the_cluster_and_one_with_another_catalog_or_key_stays_out() {
    let kafka = mock();
    let founder = ran_alone(&kafka.brokers(), "founders");
    let mut joiner = member(&kafka.brokers(), KEY);
    joiner.start();
    until("the founder's route", || joiner.post("/in/founders", json!({"n": 1})).status == 202);

    let rival = ran_alone(&kafka.brokers(), "rivals");
    assert!(trouble(&rival).contains("a catalog of its own"));
    rival.post("/in/rivals", json!({"n": 1})).expect(202);
    let mut stranger = member(&kafka.brokers(), &KEY.replace('0', "f"));
    stranger.start();
    assert!(trouble(&stranger).contains("master key"));
    [&rival, &stranger].iter().for_each(|node| _ = node.apply(&CATALOG.replace("1d", "2d")).expect(503));

    joiner.apply(&route("joiners", "new")).expect(200);
    until("the joiner's route", || founder.post("/in/joiners", json!({"n": 1})).status == 202);
    assert!(read_topic(&kafka.brokers(), "waybill.cluster.test").iter().all(|record| !record.value.contains("shop")));
}

#[test]
fn nodes_that_start_together_with_the_same_files_make_one_revision() {
    let kafka = mock();
    let mut nodes = [(); 3].map(|()| member(&kafka.brokers(), KEY));
    std::thread::scope(|scope| {
        for node in &mut nodes {
            node.write("catalog.yaml", CATALOG);
            node.configure(&format!("catalog = \"catalog.yaml\"\n{}", settings(&kafka.brokers())));
            scope.spawn(|| node.start());
        }
    });
    for node in &nodes {
        until("the files to be in force", || {
            node.post("/in/orders", json!({"n": 1})).status == 202 && node.status()["catalog"]["error"].is_null()
        });
    }
    agree(&nodes);
    assert_eq!(revision(&nodes[0]), 1);
}
