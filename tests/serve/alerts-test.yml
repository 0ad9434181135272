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
  - name: each cause alerts where it is, and not where things are calm
    interval: 1m
    input_series:
      - { series: 'cmdstat_blocked_backends{instance="bad"}', values: 5+0x30 }
      - { series: 'cmdstat_longest_blocked_seconds{instance="bad"}', values: 0+60x30 }
      - { series: 'cmdstat_blocked_backends{instance="calm"}', values: 5+0x30 }
      - { series: 'cmdstat_longest_blocked_seconds{instance="calm"}', values: 1+0x30 }
      - { series: 'cmdstat_longest_idle_transaction_seconds{instance="bad"}', values: 0+60x30 }
      - { series: 'cmdstat_longest_idle_transaction_seconds{instance="calm"}', values: 9+0x30 }
      - { series: 'cmdstat_wait_seconds_total{instance="bad",wait="Lock:tuple"}', values: 0+40x30 }
      - { series: 'cmdstat_wait_seconds_total{instance="bad",wait="Lock:relation"}', values: 0+40x30 }
      - { series: 'cmdstat_wait_seconds_total{instance="calm",wait="CPU"}', values: 0+600x30 }
      - { series: 'cmdstat_wait_seconds_total{instance="calm",wait="Lock:tuple"}', values: 0+6x30 }
      - { series: 'cmdstat_errors_total{instance="bad",code="40P01"}', values: 0+1x30 }
      - { series: 'cmdstat_errors_total{instance="calm",code="40P01"}', values: 7+0x30 }
      - { series: 'cmdstat_errors_total{instance="first",code="40P01"}', values: _x20 3+0x10 }
      - { series: 'cmdstat_events_total{instance="first"}', values: 0+900x30 }
      - { series: 'cmdstat_errors_total{instance="new",code="40P01"}', values: _x20 3+0x10 }
      - { series: 'cmdstat_database_calls_total{instance="bad"}', values: 0+600x30 }
      - { series: 'cmdstat_database_errors_total{instance="bad"}', values: 0+60x30 }
      - { series: 'cmdstat_database_calls_total{instance="calm"}', values: 0+60000x30 }
      - { series: 'cmdstat_database_errors_total{instance="calm"}', values: 0+60x30 }
      - series: 'cmdstat_resources_total{instance="bad",counter="temp_blks_written"}'
        values: 0+90000x30
      - series: 'cmdstat_resources_total{instance="calm",counter="shared_blks_hit"}'
        values: 0+90000x30
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="CmdstatBackendsBlocked", instance="bad"}', value: 1 }
          - { labels: '{alertname="CmdstatLockWaits", instance="bad"}', value: 1 }
          - { labels: '{alertname="CmdstatIdleTransaction", instance="bad"}', value: 1 }
          - { labels: '{alertname="CmdstatDeadlocks", instance="bad"}', value: 1 }
          - { labels: '{alertname="CmdstatDeadlocks", instance="first"}', value: 1 }
          - { labels: '{alertname="CmdstatDatabaseFailing", instance="bad"}', value: 1 }
          - { labels: '{alertname="CmdstatSpillingToDisk", instance="bad"}', value: 1 }
