if 'dpdk' in modules
  test('dpdk_transport',
    executable('dpdk_transport_test', 'dpdk_test.cpp', dpdk_transport_sources,
      files('../../../nic/library/idler.cpp'),
      include_directories: public_include,
      dependencies: [ethdev, fake_ethdev, gtest], override_options: ['optimization=0']),
    suite: 'unit')
endif
