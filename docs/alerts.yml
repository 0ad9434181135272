# Example alert rules for `cmdstat serve`. The thresholds are a start: fit them to your load.
groups:
  - name: cmdstat-collector
    rules:
      - alert: CmdstatCollectorDown
        expr: cmdstat_up == 0 or up{job="cmdstat"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no current statistics: run `cmdstat status` there"

      - alert: CmdstatLosingEvents
        expr: |
          (rate(cmdstat_events_lost_total[5m]) - rate(cmdstat_events_recovered_total[5m]))
            / (rate(cmdstat_events_total[5m]) + rate(cmdstat_events_lost_total[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} loses {{ $value | humanizePercentage }} of its events"

      - alert: CmdstatRefusingDatagrams
        expr: rate(cmdstat_datagrams_refused_total{reason!="duplicate"}[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses datagrams as {{ $labels.reason }}"

      - alert: CmdstatLogDropping
        expr: rate(cmdstat_log_dropped_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The statement log {{ $labels.destination }} drops records"

  - name: cmdstat-commands
    rules:
      # The mean is over three times that of the hour before, for a command that matters.
      - alert: CmdstatCommandSlower
        expr: |
          (rate(cmdstat_command_duration_seconds_sum{fingerprint!="other"}[5m]) > 0.05)
            / rate(cmdstat_command_duration_seconds_count[5m])
          > 3 * rate(cmdstat_command_duration_seconds_sum[1h] offset 30m)
            / rate(cmdstat_command_duration_seconds_count[1h] offset 30m)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Command {{ $labels.fingerprint }} now takes {{ $value | humanizeDuration }}"

      - alert: CmdstatCommandFailing
        expr: |
          (rate(cmdstat_command_errors_total[5m]) > 0.1)
            / rate(cmdstat_command_calls_total[5m]) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of command {{ $labels.fingerprint }} fail"

      - alert: CmdstatLongTransaction
        expr: cmdstat_longest_transaction_seconds > 600
        labels: { severity: warning }
        annotations:
          summary: "A transaction is {{ $value | humanizeDuration }} old: see `cmdstat activity`"

  - name: cmdstat-causes
    rules:
      - alert: CmdstatBackendsBlocked
        expr: cmdstat_blocked_backends > 0 and cmdstat_longest_blocked_seconds > 30
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} backends are blocked: `cmdstat activity` shows by whom"

      # On average, more than one backend waits for a lock.
      - alert: CmdstatLockWaits
        expr: sum without (wait) (rate(cmdstat_wait_seconds_total{wait=~"Lock:.*"}[5m])) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanize }} backends wait for locks: see `cmdstat waits --since 15m`"

      - alert: CmdstatIdleTransaction
        expr: cmdstat_longest_idle_transaction_seconds > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "An idle transaction is {{ $value | humanizeDuration }} old: see `cmdstat activity`"

      # A code's series begins with its first error, which `increase` cannot see.
      - alert: CmdstatDeadlocks
        expr: |
          increase(cmdstat_errors_total{code="40P01"}[10m]) > 0
          or (cmdstat_errors_total{code="40P01"} > 0
            unless cmdstat_errors_total{code="40P01"} offset 10m)
            and on (job, instance) cmdstat_events_total offset 10m
        labels: { severity: warning }
        annotations:
          summary: "Statements end in deadlocks: see `cmdstat report --since 15m --error 40P01`"

      - alert: CmdstatDatabaseFailing
        expr: |
          (rate(cmdstat_database_errors_total[5m]) > 0.1)
            / rate(cmdstat_database_calls_total[5m]) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.service }} {{ $labels.database }} fail"

      # 1,280 blocks of 8 KiB are 10 MiB.
      - alert: CmdstatSpillingToDisk
        expr: rate(cmdstat_resources_total{counter="temp_blks_written"}[5m]) > 1280
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Statements spill to disk: see `cmdstat report --since 15m --sort temp_blks_written`"
