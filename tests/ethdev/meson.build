# Each of these has a WEIR_WRAP in fake_ethdev.cpp.
wrap_arguments = []
foreach function : [
  'rte_eth_dev_configure', 'rte_eth_dev_info_get', 'rte_eth_dev_start', 'rte_eth_dev_stop',
  'rte_eth_rx_queue_setup', 'rte_eth_stats_get', 'rte_eth_tx_queue_setup', 'rte_flow_create',
  'rte_flow_destroy', 'rte_flow_flush',
]
  wrap_arguments += '-Wl,--wrap=' + function
endforeach

fake_ethdev = declare_dependency(
  link_args: wrap_arguments,
  link_whole: static_library('fake_ethdev', 'fake_ethdev.cpp',
    dependencies: [dpdk, wire],
    override_options: ['optimization=0'],
  ),
)
