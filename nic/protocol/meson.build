host_protocol = declare_dependency(
  dependencies: wire,
  link_with: static_library('host_protocol',
    files(
      'balance/balancer.cpp', 'balance/path_estimator.cpp', 'balance/signals.cpp',
      'balance/split.cpp', 'failover/call_queue.cpp', 'failover/sync.cpp',
      'membership/membership.cpp', 'membership/tree.cpp', 'membership/tree_set.cpp',
      'membership/tree_set_plans.cpp', 'operation.cpp', 'quorum/quorum_client.cpp',
      'quorum/residuals.cpp', 'reliability/channel.cpp', 'reliability/congestion_window.cpp',
      'session.cpp', 'session_epochs.cpp', 'session_quorum.cpp', 'stall.cpp',
    ),
    dependencies: wire,
  ),
)
