use super::{
    support::{Ran, Receiver, repository, waybill},
    *,
};

#[test]
fn every_example_catalog_passes_check() {
    let folders = std::fs::read_dir(repository().join("examples")).unwrap();
    let catalogs =
        Vec::from_iter(folders.map(|folder| folder.unwrap().path().join("catalog.yaml")).filter(|file| file.exists()));
    assert!(catalogs.len() >= 4, "{catalogs:?}");
    for catalog in catalogs {
        Ran::from(waybill().arg("check").arg(catalog).output().unwrap()).succeeded();
    }
}

#[test]
fn an_orchestration_is_handed_over_and_its_result_is_called_back() {
    let (example, receiver) = (repository().join("examples/kestra"), Receiver::started());
    let read = |name| std::fs::read_to_string(example.join(name)).unwrap();
    let node = Node::serving("", &read("catalog.yaml").replace("https://hr.example", &receiver.url));
    let flow: Value = serde_saphyr::from_str(&read("flow.yml")).unwrap();
    let employee = json!({"employeeId": "e1", "name": "Ada"});
    node.post("/in/employees/v1", &employee).expect(202);
    node.post(&format!("/in/employees/v1?callbackUrl={}/results/e1", receiver.url), &employee).expect(202);

    let requests = node.records(flow["triggers"][0]["topic"].as_str().unwrap());
    assert_eq!((&requests[0]["value"]["payload"], &requests[0]["headers"]["reply-to"]), (&employee, &Value::Null));
    let headers = &requests[1]["headers"];
    assert_eq!(
        (&headers["correlation-id"], &headers["reply-to"]),
        (&headers["waybill-id"], &flow["errors"][0]["topic"])
    );
    respond(&node, &requests[1], None, json!({"employeeId": "e1"}));
    assert_eq!(receiver.wait_for(1)[0].json["status"], "completed");
}

#[test]
fn an_orchestration_needs_an_orchestration_topic() {
    let node = Node::serving("", &catalog("", ""));
    assert!(node.apply(&catalog("", "flow: orchestration")).expect(422).to_string().contains("orchestration topic"));
}
