# Each of these has a WEIR_WRAP in fake_ethdev.cpp.
wrap_arguments = []
foreach function : [
  'rte_dev_bus', 'rte_eth_dev_adjust_nb_rx_tx_desc', 'rte_eth_dev_configure',
  'rte_eth_dev_default_mac_addr_set', 'rte_eth_dev_info_get', 'rte_eth_dev_mac_addr_add',
  'rte_eth_dev_set_mtu', 'rte_eth_dev_start', 'rte_eth_dev_stop', 'rte_eth_macaddr_get',
  'rte_eth_promiscuous_enable', 'rte_eth_rx_queue_setup', 'rte_eth_stats_get',
  'rte_eth_tx_queue_setup', 'rte_flow_create', 'rte_flow_destroy', 'rte_flow_flush',
  'rte_flow_isolate',
]
  wrap_arguments += '-Wl,--wrap=' + function
endforeach

fake_ethdev = declare_dependency(
  dependencies: socket,
  link_args: wrap_arguments,
  link_whole: static_library('fake_ethdev', 'fake_ethdev.cpp',
    dependencies: [dpdk, socket],
    override_options: ['optimization=0'],
  ),
)

if get_option('b_sanitize') == 'none'
  shared_library('fake_nic', 'fake_ethdev.cpp', 'preload.cpp',
    cpp_args: '-DWEIR_PRELOAD',
    dependencies: [dpdk, socket, threads],
    override_options: ['optimization=0'],
  )
endif
