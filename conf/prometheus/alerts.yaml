# Alerts for Weir switches. List this file under rule_files in prometheus.yml.
groups:
  - name: weir
    rules:
      # Only a target that has been a switch in the last day counts, whatever its job is called.
      - alert: WeirSwitchDown
        expr: up == 0 and on (job, instance) max_over_time(weir_info[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The switch does not answer.

      - alert: WeirSwitchStopped
        expr: weir_forwarding == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The switch reads no port. `start` in its shell resumes it.

      - alert: WeirReloadRefused
        expr: weir_last_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The switch does not run what its file says. Its log has the cause.

      # A memif port is down whenever no rank uses it.
      - alert: WeirPortDown
        expr: >-
          weir_port_up == 0 and weir_port_started == 1
          and on (job, instance, port) weir_port_info{kind!="memif"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Port {{ $labels.port }} has no link.

      - alert: WeirBondDegraded
        expr: weir_port_members_down > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A member of bond {{ $labels.port }} has no link. The switch's log names it.

      - alert: WeirNicErrors
        expr: rate(weir_port_xstats_total{counter=~"rx_errors|tx_errors"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Port {{ $labels.port }} keeps counting {{ $labels.counter }}. Check its cable and MTU.

      - alert: WeirPortLosesPackets
        expr: >-
          rate(weir_port_rx_missed_total[5m]) + rate(weir_queue_dropped_total[5m])
          > 0.01 * (rate(weir_port_rx_packets_total[5m]) + rate(weir_port_tx_packets_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Port {{ $labels.port }} loses over 1% of its packets, in its RX ring or its queue.

      - alert: WeirOutOfBuffers
        expr: rate(weir_drops_total{reason="no_buffer"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The switch drops packets for lack of buffers. See `show memory`.

      - alert: WeirControlOverloaded
        expr: rate(weir_drops_total{reason="control_busy"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The control thread drops messages, which can cost jobs their leases.

      - alert: WeirCoreSaturated
        expr: rate(weir_core_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Core {{ $labels.core }} is over 90% busy, so more cores would speed up jobs.

      - alert: WeirJobsRefused
        expr: increase(weir_jobs_refused_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The switch has refused a job. Its log has the cause.

      - alert: WeirJobStuck
        expr: weir_job_ranks_awaited > 0 and rate(weir_job_chunks_closed_total[2m]) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_name }} waits for ranks. `show job id:{{ $labels.job_id }}` names them.

      - alert: WeirSlowPath
        expr: weir_rank_slow_path == 1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: The path of rank {{ $labels.rank }} holds up job {{ $labels.job_name }}.
