host_protocol = declare_dependency(
  dependencies: [reduce, wire],
  link_with: static_library('host_protocol',
    files(
      'balance/balancer.cpp', 'balance/path_estimator.cpp', 'balance/signals.cpp',
      'balance/split.cpp', 'balance/split_search.cpp',
      'membership/striper.cpp', 'opening.cpp', 'roster.cpp',
      'call/call_queue.cpp', 'call/operation.cpp', 'call/payloads.cpp', 'call/replay_log.cpp',
      'failover/agreement.cpp', 'failover/epoch_manager.cpp', 'failover/sync.cpp',
      'membership/job_membership.cpp', 'membership/membership.cpp', 'membership/tree.cpp',
      'membership/tree_channels.cpp', 'membership/tree_set.cpp', 'quorum/proxy_calls.cpp',
      'quorum/residuals.cpp', 'quorum/rounds.cpp', 'reliability/channel.cpp',
      'reliability/channel_group.cpp', 'reliability/congestion_window.cpp',
      'reliability/loss_recovery.cpp', 'reliability/report.cpp', 'reliability/stall.cpp',
      'session.cpp', 'watchdog.cpp',
    ),
    dependencies: [reduce, wire],
  ),
)
