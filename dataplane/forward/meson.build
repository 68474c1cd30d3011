forward = declare_dependency(
  dependencies: [wire, dpdk],
  link_with: static_library('forward',
    files('icmp.cpp', 'ipv4.cpp', 'lookup_table.cpp', 'mac_cache.cpp', 'mac_table.cpp', 'pin_table.cpp',
      'rcu.cpp', 'route_table.cpp', 'topology.cpp'),
    dependencies: [wire, dpdk],
  ),
)
