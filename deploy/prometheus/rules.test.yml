# promtool test rules deploy/prometheus/rules.test.yml
# Each test lists everything that fires, so a rule that fires wrongly fails it too.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy pipeline is quiet, through a failover and a short outage of a hook
    interval: 1m
    input_series:
      - &detector { series: 'stream_engine_units{kind="detector"}', values: 1x40 }
      - &in_charge { series: stream_engine_alerts_active, values: 1x40 }
      - { series: stream_engine_feed_silent, values: 0x40 }
      - { series: 'up{job="stream-engine", instance="a"}', values: 1x17 0 0 0 1x19 }
      - { series: 'stream_engine_tick_timestamp_seconds{unit="detector"}', values: -120+60x40 }
      - &received { series: stream_engine_pings_received_total, values: 0+1000x40 }
      - { series: 'stream_engine_pings_total{outcome="rejected"}', values: 0+40x40 }
      - { series: 'stream_engine_alerts_firing{hook="ops"}', values: 1x40 }
      - { series: 'stream_engine_alerts_hook_failing{hook="ops"}', values: 0x17 1 1 1 0x19 }
      - { series: 'stream_engine_alerts_oldest_waiting_timestamp_seconds{hook="ops"}', values: 0x40 }
    promql_expr_test:
      - { expr: &fired 'count by (alertname, hook, instance) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 40m, exp_samples: [] }

  - name: a silent feed is not also called lag
    interval: 1m
    input_series:
      - *detector
      - *in_charge
      - { series: stream_engine_feed_silent, values: 0 0 1x38 }
      - &stuck { series: 'stream_engine_tick_timestamp_seconds{unit="detector"}', values: 0x40 }
    promql_expr_test:
      - expr: *fired
        eval_time: 40m
        exp_samples: [{ labels: '{alertname="StreamEngineFeedSilent"}', value: 1 }]

  - name: a detector that falls behind, on a feed with many rejects
    interval: 1m
    input_series:
      - *detector
      - *in_charge
      - *stuck
      - *received
      - { series: stream_engine_feed_silent, values: 0x40 }
      - { series: 'stream_engine_pings_total{outcome="rejected"}', values: 0+200x40 }
    promql_expr_test:
      - expr: *fired
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="StreamEngineLagging"}', value: 1 }
          - { labels: '{alertname="StreamEngineRejectingPings"}', value: 1 }
    alert_rule_test:
      - alertname: StreamEngineRejectingPings
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 20% of pings are rejected. `stream-engine inspect --topic` tells why.

  - name: workers that are down, or up with no detector
    interval: 1m
    input_series:
      - { series: 'up{job="stream-engine-alerts", instance="a"}', values: 0x40 }
      - { series: 'stream_engine_ready{instance="b"}', values: 0x40 }
      - { series: 'stream_engine_units{kind="detector", instance="b"}', values: 0x40 }
    promql_expr_test:
      - expr: *fired
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="StreamEngineNoDetector"}', value: 1 }
          - { labels: '{alertname="StreamEngineNoAlertsWorker"}', value: 1 }
          - { labels: '{alertname="StreamEngineWorkerUnwell", instance="a"}', value: 1 }
          - { labels: '{alertname="StreamEngineWorkerUnwell", instance="b"}', value: 1 }

  - name: hooks that fail, keep an alert waiting, or refuse one
    interval: 1m
    input_series:
      - *detector
      - *in_charge
      - { series: 'stream_engine_alerts_hook_failing{hook="down"}', values: 1x40 }
      - { series: 'stream_engine_alerts_firing{hook="down"}', values: 1x40 }
      - { series: 'stream_engine_alerts_oldest_waiting_timestamp_seconds{hook="slow"}', values: 1x40 }
      - { series: 'stream_engine_alerts_notices_total{hook="picky", outcome="refused"}', values: 0x4 1x35 }
    promql_expr_test:
      - expr: *fired
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="StreamEngineHookFailing", hook="down"}', value: 1 }
          - { labels: '{alertname="StreamEngineHookFailing", hook="slow"}', value: 1 }
          - { labels: '{alertname="StreamEngineAlertsLost", hook="picky"}', value: 1 }

  - name: a supplier that stays frozen, beside a fault that passes
    interval: 1m
    input_series:
      - *detector
      - *in_charge
      - { series: 'stream_engine_feed_fault_objects{unit="ticks", fault="frozen"}', values: 0x4 120x35 }
      - { series: 'stream_engine_feed_fault_objects{unit="ticks", fault="swapped"}', values: 0x4 3x4 0x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (max_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 40m
        exp_samples: [{ labels: '{alertname="StreamEngineFeedFaulty", fault="frozen"}', value: 1 }]

  - name: one fleet is stalled, and one lane of two is silent
    interval: 1m
    input_series:
      - *detector
      - *in_charge
      - { series: 'stream_engine_feed_silent{unit="lane-0.ticks"}', values: 1x40 }
      - { series: 'stream_engine_feed_silent{unit="lane-1.ticks"}', values: 0x40 }
      - { series: 'stream_engine_fleet_stalled_since_seconds{unit="lane-1.ticks", fleet="north"}', values: 0x40 }
    promql_expr_test:
      - expr: count by (alertname, fleet) (max_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 40m
        exp_samples: [{ labels: '{alertname="StreamEngineFleetStalled", fleet="north"}', value: 1 }]
