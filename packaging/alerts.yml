# Prometheus rules for a scrape job named `waybill`. docs/operations.md has the job.
groups:
  - name: waybill
    rules:
      - alert: WaybillDown
        expr: up{job="waybill"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the scrape's token"

      - alert: WaybillRefusesEvents
        expr: rate(waybill_refusals_total{code=~"full|busy|unavailable|outcome_unknown"}[5m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers callers with 503 {{ $labels.code }}"

      - alert: WaybillKafkaDown
        expr: waybill_kafka_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka, and keeps events in its outbox"

      - alert: WaybillOutboxStuck
        expr: waybill_outbox_oldest_seconds > 900 and waybill_kafka_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Kafka answers {{ $labels.instance }}, yet an event has waited {{ $value | humanizeDuration }}"

      - alert: WaybillOutboxFilling
        expr: >-
          waybill_outbox_waiting_bytes > 0.8 * waybill_outbox_max_bytes
          or predict_linear(waybill_outbox_waiting_bytes[30m], 4 * 3600) > waybill_outbox_max_bytes
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The outbox of {{ $labels.instance }} is over 80% full, or will be full within four hours"

      - alert: WaybillLocalTopicsFilling
        expr: waybill_local_bytes > 0.8 * waybill_local_max_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Local topics on {{ $labels.instance }} take over 80% of local.max_size"

      - alert: WaybillDiskLow
        expr: waybill_disk_low == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is down to its reserve, so nothing new is stored"

      - alert: WaybillDeadLetters
        expr: waybill_dead_letters > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} dead letters; see `waybill dead list`"

      - alert: WaybillSubscriptionStalled
        expr: waybill_subscriptions_stalled > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} subscriptions on {{ $labels.instance }} have stopped because a channel is full"

      - alert: WaybillCatalogRefused
        expr: waybill_catalog_files_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its catalog files, and runs the last good catalog"
