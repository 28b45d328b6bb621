# The health of one pipeline. Incidents are not rules: `stream-engine alerts` sends those.
groups:
  - name: stream-engine
    rules:
      - alert: StreamEngineFeedSilent
        expr: min(stream_engine_feed_silent) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No pings arrive on any partition. Check the feed's producers.

      - alert: StreamEngineLagging
        expr: |
          time() - max(stream_engine_tick_timestamp_seconds{unit=~".*detector"}) > 600
          unless min(stream_engine_feed_silent) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            Detection is {{ $value | humanizeDuration }} behind the clock, so incidents page late.
            If consumer lag is high, add workers. If not, check the feed's clock and time zone.

      - alert: StreamEngineFleetStalled
        expr: max by (fleet) (stream_engine_fleet_stalled_since_seconds)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            Pings of the fleet {{ $labels.fleet }} arrive, and none of its ticks closes. The worker's
            log says why.

      - alert: StreamEngineRejectingPings
        expr: |
          sum(rate(stream_engine_pings_total{outcome="rejected"}[5m]))
          / sum(rate(stream_engine_pings_received_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of pings are rejected. `stream-engine inspect --topic`
            tells why.

      - alert: StreamEngineFeedFaulty
        expr: max by (fault) (stream_engine_feed_fault_objects) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            The feed has the fault {{ $labels.fault }} in {{ $value }} objects, so incidents may be
            missed. The worker's log gives the step that mends it.

      - alert: StreamEngineNoDetector
        expr: absent(stream_engine_units{kind="detector"} > 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker runs the detector, so no incident can be found. Check the workers' logs.

      - alert: StreamEngineWorkerUnwell
        expr: |
          max by (instance) (
            up{job=~"stream-engine.*"} == 0
            or stream_engine_ready == 0
            or stream_engine_alerts_ready == 0
            or stream_engine_export_ready == 0
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is down or not ready. Its /readyz and its log tell why."

      - alert: StreamEngineNoAlertsWorker
        expr: absent(stream_engine_alerts_active == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No alerts worker is in charge, so incidents page nobody.

      - alert: StreamEngineHookFailing
        expr: |
          max by (hook) (
            stream_engine_alerts_hook_failing == 1 and stream_engine_alerts_firing > 0
            or time() - (stream_engine_alerts_oldest_waiting_timestamp_seconds > 0) > 60
          )
        for: 4m
        labels: { severity: critical }
        annotations:
          summary: The hook {{ $labels.hook }} does not take alerts. The alerts worker's log tells why.

      - alert: StreamEngineAlertsLost
        expr: |
          sum by (hook) (
            increase(stream_engine_alerts_notices_total{outcome=~"refused|expired"}[30m])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: Alerts for the hook {{ $labels.hook }} were refused or given up.
