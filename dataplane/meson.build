subdir('base')
subdir('wire')
subdir('socket')
subdir('reduce')
subdir('aggregate')
if dpdk.found()
  subdir('dpdk')
endif
if with_switch
  subdir('roce')
  subdir('forward')
  subdir('telemetry')

  # These folders are layers, lowest first. They are one library so that calls between them inline.
  pipeline_sources = files(
    'memif/link.cpp',
    'buffer/pools.cpp', 'buffer/ring_set.cpp', 'buffer/slot_allocator.cpp',
    'port/device_port.cpp', 'port/eswitch_offload.cpp', 'port/flow_rules.cpp', 'port/reopening_port.cpp', 'port/rx_queue.cpp',
    'port/interface_port.cpp', 'port/memif_port.cpp', 'port/socket_port.cpp',
    'egress/egress_queue.cpp', 'egress/int_agent.cpp', 'egress/monitor.cpp', 'egress/reporter.cpp',
    'runtime/core.cpp', 'runtime/dataplane.cpp', 'runtime/tap.cpp',
    'nodes/aggregator.cpp', 'nodes/fault_injector.cpp', 'nodes/forwarder.cpp', 'nodes/ingress.cpp',
    'nodes/roce_endpoint.cpp', 'nodes/roce_framer.cpp', 'nodes/train_sender.cpp', 'nodes/udp_sender.cpp',
    'worker/idler.cpp', 'worker/worker.cpp',
  )
  pipeline = declare_dependency(
    dependencies: [aggregate, ethdev, forward, roce, socket, telemetry],
    link_with: static_library('pipeline', pipeline_sources,
      dependencies: [aggregate, ethdev, forward, roce, socket, telemetry],
    ),
  )
endif
