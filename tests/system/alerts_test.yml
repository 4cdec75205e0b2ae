# For `promtool test rules`. Each test has a sensor that should alert and one that should not.
rule_files: [../../config/alerts.yml]
tests:
  - name: a flow surge between two scrapes
    interval: 1m
    input_series:
      - {series: 'hllmon_flows{instance="hit"}', values: 2000x70}
      - {series: 'hllmon_flows_recent_max{instance="hit"}', values: 2100x60 50000 2100x9}
      - {series: 'hllmon_flows{instance="small"}', values: 10x70}
      - {series: 'hllmon_flows_recent_max{instance="small"}', values: 10x60 900 10x9}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 61m
        exp_samples: [{labels: '{alertname="HllmonFlowSurge", instance="hit"}', value: 1}]
      - {expr: ALERTS, eval_time: 63m}

  - name: a packet surge
    interval: 1m
    input_series:
      - {series: 'hllmon_packets_total{instance="hit"}', values: 0+600000x70}
      - {series: 'hllmon_packet_rate_recent_max{instance="hit"}', values: 12000x60 900000}
      - {series: 'hllmon_packets_total{instance="busy"}', values: 0+60000000x70}
      - {series: 'hllmon_packet_rate_recent_max{instance="busy"}', values: 1500000x70}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 61m
        exp_samples: [{labels: '{alertname="HllmonPacketSurge", instance="hit"}', value: 1}]

  - name: drops that go on
    interval: 1m
    input_series:
      - {series: 'hllmon_dropped_packets_total{instance="hit", port="eth1"}', values: 0+50x10}
      - {series: 'hllmon_dropped_packets_total{instance="once", port="eth1"}', values: 0 0 9x8}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{alertname="HllmonDrops", instance="hit"}', value: 1}]

  - name: silence of every kind
    interval: 1m
    input_series:
      - {series: 'up{job="hllmon", instance="unreachable"}', values: 1 0x20}
      - {series: 'hllmon_last_interval_timestamp_seconds{instance="stalled"}', values: 60x20}
      - {series: 'hllmon_interval_seconds{instance="stalled"}', values: 10x20}
      - {series: 'hllmon_packets_total{instance="idle"}', values: 5x20}
      - {series: 'hllmon_interval_seconds{instance="idle"}', values: 10x20}
      - {series: 'hllmon_link_up{instance="unplugged"}', values: 1 0x20}
      - {series: 'up{job="hllmon", instance="well"}', values: 1x20}
      - {series: 'hllmon_last_interval_timestamp_seconds{instance="well"}', values: 0+60x20}
      - {series: 'hllmon_packets_total{instance="well"}', values: 0+100x20}
      - {series: 'hllmon_interval_seconds{instance="well"}', values: 10x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="HllmonSensorSilent", instance="unreachable"}', value: 1}
          - {labels: '{alertname="HllmonSensorSilent", instance="stalled"}', value: 1}
          - {labels: '{alertname="HllmonSensorSilent", instance="idle"}', value: 1}
          - {labels: '{alertname="HllmonLinkDown", instance="unplugged"}', value: 1}

  - name: a store that falls behind
    interval: 1m
    input_series:
      - {series: 'hllmon_store_waiting_intervals{instance="hit"}', values: 0+6x10}
      - {series: 'hllmon_store_waiting_intervals{instance="brief"}', values: 0x7 9 0 1}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{alertname="HllmonStoreBehind", instance="hit"}', value: 1}]
