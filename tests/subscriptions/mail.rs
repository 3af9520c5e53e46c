use super::{
    support::{Python, free_ports},
    *,
};

#[test]
#[ignore = "needs Python"]
fn mail_reaches_a_real_server_without_sensitive_fields_and_its_refusals_are_heeded() {
    let port = free_ports(1);
    let server = Python::ready("tests/subscriptions/smtp_server.py", &[&port.to_string()]);
    let smtp =
        format!("[smtp]\nhost = \"127.0.0.1\"\nport = {port}\nsecurity = \"none\"\nfrom = \"waybill@plant.example\"");
    let node = plant(&smtp, "format: change, sensitive: [pin]");
    let channels = "email: {to: [ops@plant.example, lead@plant.example]}, email: {to: busy@plant.example}, email: {to: nobody@plant.example}";
    subscribe_with(&node, "mail", channels, "message: '{entity_id} is {status} {pin}'");
    write(&node, [update("泵-1", json!({}), json!({"status": "off\r\nBcc: other@plant.example", "pin": "hunter2"}))]);
    settle(&node, "mail");

    let mails: Vec<Value> = server.lines().iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut recipients = list(&each(&mails, "/to")).to_vec();
    recipients.sort_by_key(Value::to_string);
    assert_eq!(recipients, [json!(["busy@plant.example"]), json!(["ops@plant.example", "lead@plant.example"])]);
    assert_eq!(mails[0]["from"], "waybill@plant.example");
    assert_eq!(mails[0]["subject"], "泵-1 is off  Bcc: other@plant.example ?");
    let text = mails[0]["text"].as_str().unwrap();
    assert!(text.contains("ENTITY_UPDATED") && !text.contains("hunter2"), "{text}");
    assert!(dead_letters(&node, 1)[0]["reason"].as_str().unwrap().contains("550"));
}
