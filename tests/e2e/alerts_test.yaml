# For `promtool test rules`. Each alert has series that must fire it, and series that must not.
rule_files: [../../conf/prometheus/alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="w",instance="dead"}', values: 1x9 0x20}
      - {series: 'weir_info{job="w",instance="dead",name="s"}', values: 1x9}
      - {series: 'up{job="w",instance="alive"}', values: 1x30}
      - {series: 'weir_info{job="w",instance="alive",name="s"}', values: 1x30}
      - {series: 'up{job="other",instance="dead"}', values: 0x30}

      - {series: 'weir_forwarding{instance="stopped"}', values: 0x30}
      - {series: 'weir_forwarding{instance="briefly"}', values: 1x27 0x2}
      - {series: 'weir_last_reload_failed{instance="refused"}', values: 1x30}
      - {series: 'weir_last_reload_failed{instance="mended"}', values: 1x20 0x9}

      - {series: 'weir_port_up{port="cut"}', values: 0x30}
      - {series: 'weir_port_started{port="cut"}', values: 1x30}
      - {series: 'weir_port_info{port="cut",kind="device"}', values: 1x30}
      - {series: 'weir_port_up{port="stopped"}', values: 0x30}
      - {series: 'weir_port_started{port="stopped"}', values: 0x30}
      - {series: 'weir_port_info{port="stopped",kind="device"}', values: 1x30}
      - {series: 'weir_port_up{port="unused"}', values: 0x30}
      - {series: 'weir_port_started{port="unused"}', values: 1x30}
      - {series: 'weir_port_info{port="unused",kind="memif"}', values: 1x30}
      - {series: 'weir_port_members_down{port="half"}', values: 1x30}
      - {series: 'weir_port_members_down{port="whole"}', values: 0x30}

      - {series: 'weir_port_xstats_total{port="bad",counter="rx_errors"}', values: 0+5x30}
      - {series: 'weir_port_xstats_total{port="once",counter="rx_errors"}', values: 0x26 9x3}
      - {series: 'weir_port_xstats_total{port="good",counter="rx_good_packets"}', values: 0+5x30}

      - {series: 'weir_port_rx_missed_total{port="lossy"}', values: 0+15x30}
      - {series: 'weir_queue_dropped_total{port="lossy"}', values: 0+15x30}
      - {series: 'weir_port_rx_packets_total{port="lossy"}', values: 0+1000x30}
      - {series: 'weir_port_tx_packets_total{port="lossy"}', values: 0+1000x30}
      - {series: 'weir_port_rx_missed_total{port="busy"}', values: 0+15x30}
      - {series: 'weir_queue_dropped_total{port="busy"}', values: 0x30}
      - {series: 'weir_port_rx_packets_total{port="busy"}', values: 0+1000x30}
      - {series: 'weir_port_tx_packets_total{port="busy"}', values: 0+1000x30}

      - {series: 'weir_drops_total{reason="no_buffer"}', values: 0+1x30}
      - {series: 'weir_drops_total{reason="control_busy"}', values: 0+1x30}
      - {series: 'weir_drops_total{reason="not_for_us"}', values: 0+1x30}
      - {series: 'weir_core_busy_seconds_total{core="0"}', values: 0+57x30}
      - {series: 'weir_core_busy_seconds_total{core="1"}', values: 0+50x30}
      - {series: 'weir_jobs_refused_total{instance="now"}', values: 0x25 1x4}
      - {series: 'weir_jobs_refused_total{instance="earlier"}', values: 0x2 1x27}

      - {series: 'weir_job_ranks_awaited{job_id="1",job_name="stuck"}', values: 2x30}
      - {series: 'weir_job_chunks_closed_total{job_id="1",job_name="stuck"}', values: 7x30}
      - {series: 'weir_job_ranks_awaited{job_id="2",job_name="slow"}', values: 2x30}
      - {series: 'weir_job_chunks_closed_total{job_id="2",job_name="slow"}', values: 0+7x30}
      - {series: 'weir_rank_slow_path{job_name="slow",rank="3"}', values: 1x30}
      - {series: 'weir_rank_slow_path{job_name="slow",rank="4"}', values: 0x30}

    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="WeirSwitchDown",job="w",instance="dead"}'}
          - {value: 1, labels: '{alertname="WeirSwitchStopped",instance="stopped"}'}
          - {value: 1, labels: '{alertname="WeirReloadRefused",instance="refused"}'}
          - {value: 1, labels: '{alertname="WeirPortDown",port="cut"}'}
          - {value: 1, labels: '{alertname="WeirBondDegraded",port="half"}'}
          - {value: 1, labels: '{alertname="WeirNicErrors",port="bad",counter="rx_errors"}'}
          - {value: 1, labels: '{alertname="WeirPortLosesPackets",port="lossy"}'}
          - {value: 1, labels: '{alertname="WeirOutOfBuffers",reason="no_buffer"}'}
          - {value: 1, labels: '{alertname="WeirControlOverloaded",reason="control_busy"}'}
          - {value: 1, labels: '{alertname="WeirCoreSaturated",core="0"}'}
          - {value: 1, labels: '{alertname="WeirJobsRefused",instance="now"}'}
          - {value: 1, labels: '{alertname="WeirJobStuck",job_id="1",job_name="stuck"}'}
          - {value: 1, labels: '{alertname="WeirSlowPath",job_name="slow",rank="3"}'}

    alert_rule_test:
      - alertname: WeirJobStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job_id: "1", job_name: stuck}
            exp_annotations:
              summary: Job stuck waits for ranks. `show job id:1` names them.
