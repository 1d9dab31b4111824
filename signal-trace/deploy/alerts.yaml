# Prometheus alerts for `signal-trace --metrics`.
#
# The alerts on findings go by the time of the last one. A counter appears with its first finding,
# already at 1, so increase() would miss just that. max_over_time() keeps an alert firing when the
# host goes down after the stop. A finding that --allow has made a note raises none.
groups:
  - name: signal-trace
    rules:
      - record: service_finding:signal_trace_last_finding_age_seconds:min15m
        expr: >
          time() - max without (severity) (
            max_over_time(signal_trace_last_finding_timestamp_seconds{severity!="note"}[15m])
          )

      - alert: SignalTraceGraceOverrun
        expr: service_finding:signal_trace_last_finding_age_seconds:min15m{finding="grace-overrun"} < 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} overran its grace period."
          description: For the fix, run `signal-trace explain grace-overrun`.

      - alert: SignalTraceNearMiss
        expr: service_finding:signal_trace_last_finding_age_seconds:min15m{finding="near-miss"} < 15 * 60
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} used most of its grace period."
          description: For the fix, run `signal-trace explain near-miss`.

      - alert: SignalTraceSwallowedRepeat
        expr: service_finding:signal_trace_last_finding_age_seconds:min15m{finding="swallowed-repeat"} < 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} swallowed a second request to stop."
          description: For the fix, run `signal-trace explain swallowed-repeat`.

      - alert: SignalTraceClientsFailed
        expr: >
          service_finding:signal_trace_last_finding_age_seconds:min15m{
            finding=~"requests-cut|connections-refused|dependency-stopped-first"
          } < 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "A stop of {{ $labels.service }} on {{ $labels.instance }} had {{ $labels.finding }}."
          description: For the fix, run `signal-trace explain {{ $labels.finding }}`.

      # Every other error, be it a finding of a later release or one that --deny has raised.
      - alert: SignalTraceStopError
        expr: >
          time() - max_over_time(signal_trace_last_finding_timestamp_seconds{
            severity="error",
            finding!~"grace-overrun|swallowed-repeat|requests-cut|connections-refused|dependency-stopped-first"
          }[15m]) < 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "A stop of {{ $labels.service }} on {{ $labels.instance }} had {{ $labels.finding }}."
          description: For the fix, run `signal-trace explain {{ $labels.finding }}`.

      # These two counters exist from the start.
      - alert: SignalTraceLostEvents
        expr: increase(signal_trace_lost_events_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: signal-trace on {{ $labels.instance }} dropped events.
          description: Some process may be sending a flood of signals.

      - alert: SignalTraceLostStopEvents
        expr: increase(signal_trace_lost_stop_events_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: signal-trace on {{ $labels.instance }} dropped events that verdicts depend on.
          description: Stops may be missing or uncertain. Check that it is not short of CPU.
