host_protocol = declare_dependency(
  dependencies: wire,
  link_with: static_library('host_protocol',
    files(
      'backlog.cpp', 'balancer.cpp', 'ballot.cpp', 'carry.cpp', 'channel.cpp', 'congestion_window.cpp',
      'forest.cpp', 'forest_plans.cpp', 'membership.cpp', 'operation.cpp', 'quorum.cpp',
      'session_quorum.cpp', 'session.cpp',
      'session_epochs.cpp', 'split.cpp', 'stall.cpp', 'tree.cpp',
      'gauge.cpp', 'signals.cpp',
    ),
    dependencies: wire,
  ),
)
