# A Kestra flow for catalog.yaml. This example was not run against Kestra itself.
#
# Kestra may start an execution twice for one record, so each step passes on the envelope's `idempotencyKey`.
# Waybill makes an event's `correlation-id` its `waybill-id`, and ignores a result that no caller asked for.

id: onboarding
namespace: hr

triggers:
  - id: requests
    type: io.kestra.plugin.kafka.RealtimeTrigger
    topic: hr.orchestration.kestra.onboarding
    groupId: kestra-onboarding
    valueDeserializer: JSON
    properties:
      bootstrap.servers: localhost:9092

variables:
  # `trigger.headers` is a list of maps, each with one header.
  correlation_id: >-
    {{ trigger.headers | jq('.[] | .["waybill-id"] // empty') | first }}

tasks:
  - id: create_account
    type: io.kestra.plugin.core.http.Request
    method: POST
    uri: https://accounts.example/users
    headers:
      Idempotency-Key: "{{ trigger.value.idempotencyKey }}"
    body: "{{ trigger.value.payload | toJson }}"

  - id: order_badge
    type: io.kestra.plugin.core.http.Request
    method: POST
    uri: https://badges.example/orders
    headers:
      Idempotency-Key: "{{ trigger.value.idempotencyKey }}"
    body: "{{ trigger.value.payload | toJson }}"

  - id: report_success
    type: io.kestra.plugin.kafka.Produce
    topic: callback.out
    valueSerializer: JSON
    properties:
      bootstrap.servers: localhost:9092
    from:
      headers:
        correlation-id: "{{ render(vars.correlation_id) }}"
      value:
        employeeId: "{{ trigger.value.payload.employeeId }}"

errors:
  - id: report_failure
    type: io.kestra.plugin.kafka.Produce
    topic: callback.out
    valueSerializer: JSON
    properties:
      bootstrap.servers: localhost:9092
    from:
      headers:
        correlation-id: "{{ render(vars.correlation_id) }}"
        reply-status: "500"
      value:
        execution: "{{ execution.id }}"
