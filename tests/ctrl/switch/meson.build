ring_driver = cpp.find_library('rte_net_ring', required: false,
  dirs: dpdk.get_variable(pkgconfig: 'libdir'))
vdev_bus = cpp.find_library('rte_bus_vdev', required: false,
  dirs: dpdk.get_variable(pkgconfig: 'libdir'))

# A vendor's DPDK may come without the ring driver.
if ring_driver.found() and vdev_bus.found()
  test('switch',
    executable('switch_test',
      files('aggregation_test.cpp', 'bridge_test.cpp', 'control_thread_test.cpp', 'dpu_test.cpp',
        'memory_test.cpp', 'nic_test.cpp', 'rig.cpp', 'roce_test.cpp', 'router_test.cpp',
        'socket_test.cpp'),
      dependencies: [fake_ethdev, gtest, memif_client, pipeline, ring_driver, switch, vdev_bus],
      override_options: ['optimization=0'],
    ),
    suite: 'unit', timeout: 300)
endif
