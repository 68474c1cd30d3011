host_protocol = declare_dependency(
  dependencies: wire,
  link_with: static_library('host_protocol',
    files('channel.cpp', 'congestion_window.cpp', 'membership.cpp', 'operation.cpp', 'session.cpp',
      'stall.cpp'),
    dependencies: wire,
  ),
)
