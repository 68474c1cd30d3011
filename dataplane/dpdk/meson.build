ethdev = declare_dependency(
  dependencies: [dpdk, socket],
  link_with: static_library('ethdev',
    files('capabilities.cpp', 'ethdev.cpp', 'mtu_claim.cpp', 'page_pool.cpp'),
    dependencies: [dpdk, socket],
    override_options: ['optimization=1'],
  ),
)
