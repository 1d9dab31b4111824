# For `promtool test rules`. Its clock starts at 0, so a finding at minute 10 has the timestamp 600.
rule_files:
  - ../../../signal-trace/deploy/alerts.yaml

tests:
  - name: a service's first overrun fires at once and for 15 minutes, and so does its second
    interval: 1m
    input_series:
      - series: signal_trace_last_finding_timestamp_seconds{instance="web-3",service="api",finding="grace-overrun",severity="error"}
        values: _x10 600+0x29 2400+0x10
    alert_rule_test:
      - {alertname: SignalTraceGraceOverrun, eval_time: 9m, exp_alerts: []}
      - alertname: SignalTraceGraceOverrun
        eval_time: 10m
        exp_alerts: &overrun
          - exp_labels: {instance: web-3, service: api, finding: grace-overrun, severity: warning}
            exp_annotations:
              summary: api on web-3 overran its grace period.
              description: For the fix, run `signal-trace explain grace-overrun`.
      - {alertname: SignalTraceNearMiss, eval_time: 10m, exp_alerts: []}
      - {alertname: SignalTraceSwallowedRepeat, eval_time: 10m, exp_alerts: []}
      - {alertname: SignalTraceGraceOverrun, eval_time: 24m, exp_alerts: *overrun}
      - {alertname: SignalTraceGraceOverrun, eval_time: 25m, exp_alerts: []}
      - {alertname: SignalTraceGraceOverrun, eval_time: 40m, exp_alerts: *overrun}

  - name: it goes on firing when the host goes down, and two severities make one alert
    interval: 1m
    input_series:
      - series: signal_trace_last_finding_timestamp_seconds{instance="web-3",service="api",finding="grace-overrun",severity="error"}
        values: _x10 600 stale
      - series: signal_trace_last_finding_timestamp_seconds{instance="web-3",service="api",finding="grace-overrun",severity="warning"}
        values: _x10 590 stale
    alert_rule_test:
      - {alertname: SignalTraceGraceOverrun, eval_time: 20m, exp_alerts: *overrun}

  - name: neither an allowed finding fires, nor an old one that Prometheus sees for the first time
    interval: 1m
    input_series:
      - series: signal_trace_last_finding_timestamp_seconds{instance="web-3",service="allowed",finding="grace-overrun",severity="note"}
        values: _x30 1800+0x5
      - series: signal_trace_last_finding_timestamp_seconds{instance="web-3",service="old",finding="grace-overrun",severity="error"}
        values: _x30 60+0x5
    alert_rule_test:
      - {alertname: SignalTraceGraceOverrun, eval_time: 31m, exp_alerts: []}

  - name: a near miss and a swallowed repeat
    interval: 1m
    input_series:
      - series: signal_trace_last_finding_timestamp_seconds{instance="web-3",service="api",finding="near-miss",severity="warning"}
        values: _x10 600+0x20
      - series: signal_trace_last_finding_timestamp_seconds{instance="web-3",service="(other)",finding="swallowed-repeat",severity="error"}
        values: _x10 600+0x20
    alert_rule_test:
      - alertname: SignalTraceNearMiss
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: web-3, service: api, finding: near-miss, severity: info}
            exp_annotations:
              summary: api on web-3 used most of its grace period.
              description: For the fix, run `signal-trace explain near-miss`.
      - alertname: SignalTraceSwallowedRepeat
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: web-3, service: (other), finding: swallowed-repeat, severity: warning}
            exp_annotations:
              summary: (other) on web-3 swallowed a second request to stop.
              description: For the fix, run `signal-trace explain swallowed-repeat`.
      - {alertname: SignalTraceGraceOverrun, eval_time: 10m, exp_alerts: []}
      - {alertname: SignalTraceNearMiss, eval_time: 25m, exp_alerts: []}
      - {alertname: SignalTraceSwallowedRepeat, eval_time: 25m, exp_alerts: []}

  - name: a stop that failed its clients
    interval: 1m
    input_series:
      - series: signal_trace_last_finding_timestamp_seconds{instance="web-3",service="api",finding="requests-cut",severity="warning"}
        values: _x10 600+0x20
    alert_rule_test:
      - alertname: SignalTraceClientsFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: web-3, service: api, finding: requests-cut, severity: warning}
            exp_annotations:
              summary: A stop of api on web-3 had requests-cut.
              description: For the fix, run `signal-trace explain requests-cut`.
      - {alertname: SignalTraceClientsFailed, eval_time: 25m, exp_alerts: []}

  - name: any other error, though not once it has been lowered
    interval: 1m
    input_series:
      - series: signal_trace_last_finding_timestamp_seconds{instance="web-3",service="api",finding="oom-killed",severity="error"}
        values: _x10 600 stale
      - series: signal_trace_last_finding_timestamp_seconds{instance="web-3",service="db",finding="stop-blocked",severity="warning"}
        values: _x10 600+0x20
    alert_rule_test:
      - alertname: SignalTraceStopError
        eval_time: 24m
        exp_alerts:
          - exp_labels: {instance: web-3, service: api, finding: oom-killed, severity: warning}
            exp_annotations:
              summary: A stop of api on web-3 had oom-killed.
              description: For the fix, run `signal-trace explain oom-killed`.
      - {alertname: SignalTraceStopError, eval_time: 25m, exp_alerts: []}

  - name: a loss of other signals, and later one of stop events
    interval: 1m
    input_series:
      - series: signal_trace_lost_events_total{instance="web-3"}
        values: 0+0x9 1200+0x29 1203+0x5
      - series: signal_trace_lost_stop_events_total{instance="web-3"}
        values: 0+0x39 3+0x5
    alert_rule_test:
      - {alertname: SignalTraceLostEvents, eval_time: 9m, exp_alerts: []}
      - alertname: SignalTraceLostEvents
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: web-3, severity: info}
            exp_annotations:
              summary: signal-trace on web-3 dropped events.
              description: Some process may be sending a flood of signals.
      - {alertname: SignalTraceLostStopEvents, eval_time: 10m, exp_alerts: []}
      - {alertname: SignalTraceLostEvents, eval_time: 30m, exp_alerts: []}
      - alertname: SignalTraceLostStopEvents
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: web-3, severity: warning}
            exp_annotations:
              summary: signal-trace on web-3 dropped events that verdicts depend on.
              description: Stops may be missing or uncertain. Check that it is not short of CPU.
