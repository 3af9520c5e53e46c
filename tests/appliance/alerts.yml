# For `promtool test rules`. The node `well` raises nothing, and each other node has its own troubles.
rule_files: [../../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="waybill", instance="well"}', values: 1x40}
      - {series: 'waybill_kafka_up{instance="well"}', values: 1x40}
      - {series: 'waybill_outbox_oldest_seconds{instance="well"}', values: 0x40}
      - {series: 'waybill_outbox_waiting_bytes{instance="well"}', values: 0x40}
      - {series: 'waybill_outbox_max_bytes{instance="well"}', values: 1000x40}
      - {series: 'waybill_refusals_total{instance="well", code="contract_broken"}', values: 0+9x40}

      - {series: 'up{job="waybill", instance="off"}', values: 0x40}

      - {series: 'waybill_kafka_up{instance="cut-off"}', values: 0x40}
      - {series: 'waybill_outbox_oldest_seconds{instance="cut-off"}', values: 0+60x40}
      - {series: 'waybill_outbox_waiting_bytes{instance="cut-off"}', values: 0+5x40}
      - {series: 'waybill_outbox_max_bytes{instance="cut-off"}', values: 1000x40}

      - {series: 'waybill_kafka_up{instance="ill"}', values: 1x40}
      - {series: 'waybill_outbox_oldest_seconds{instance="ill"}', values: 0+60x40}
      - {series: 'waybill_refusals_total{instance="ill", code="full"}', values: 0+9x40}
      - {series: 'waybill_local_bytes{instance="ill"}', values: 900x40}
      - {series: 'waybill_local_max_bytes{instance="ill"}', values: 1000x40}
      - {series: 'waybill_disk_low{instance="ill"}', values: 1x40}
      - {series: 'waybill_dead_letters{instance="ill"}', values: 2x40}
      - {series: 'waybill_subscriptions_stalled{instance="ill"}', values: 1x40}
      - {series: 'waybill_catalog_files_refused{instance="ill"}', values: 1x40}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="WaybillDown", instance="off"}', value: 1}
          - {labels: '{alertname="WaybillKafkaDown", instance="cut-off"}', value: 1}
          - {labels: '{alertname="WaybillOutboxFilling", instance="cut-off"}', value: 1}
          - {labels: '{alertname="WaybillOutboxStuck", instance="ill"}', value: 1}
          - {labels: '{alertname="WaybillRefusesEvents", instance="ill"}', value: 1}
          - {labels: '{alertname="WaybillLocalTopicsFilling", instance="ill"}', value: 1}
          - {labels: '{alertname="WaybillDiskLow", instance="ill"}', value: 1}
          - {labels: '{alertname="WaybillDeadLetters", instance="ill"}', value: 1}
          - {labels: '{alertname="WaybillSubscriptionStalled", instance="ill"}', value: 1}
          - {labels: '{alertname="WaybillCatalogRefused", instance="ill"}', value: 1}
