# For `promtool test rules`.
rule_files: [../../docs/alerts.yml]
tests:
  - name: loss alerts, unless late datagrams take it back
    interval: 1m
    input_series:
      - { series: 'cmdstat_events_total{instance="lossy"}', values: 0+900x30 }
      - { series: 'cmdstat_events_lost_total{instance="lossy"}', values: 0+100x30 }
      - { series: 'cmdstat_events_recovered_total{instance="lossy"}', values: 0+0x30 }
      - { series: 'cmdstat_events_total{instance="late"}', values: 0+1000x30 }
      - { series: 'cmdstat_events_lost_total{instance="late"}', values: 0+100x30 }
      - { series: 'cmdstat_events_recovered_total{instance="late"}', values: 0+100x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="CmdstatLosingEvents", instance="lossy"}', value: 1 }
  - name: a command that turns five times slower alerts, and a steady one does not
    interval: 1m
    input_series:
      - series: 'cmdstat_command_duration_seconds_count{fingerprint="1"}'
        values: 0+600x120
      - series: 'cmdstat_command_duration_seconds_sum{fingerprint="1"}'
        values: 0+6x90 570+30x29
      - series: 'cmdstat_command_duration_seconds_count{fingerprint="2"}'
        values: 0+600x120
      - series: 'cmdstat_command_duration_seconds_sum{fingerprint="2"}'
        values: 0+30x120
    promql_expr_test:
      - expr: count by (alertname, fingerprint) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - { labels: '{alertname="CmdstatCommandSlower", fingerprint="1"}', value: 1 }
