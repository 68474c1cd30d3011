socket = declare_dependency(
  dependencies: wire,
  link_with: static_library('socket',
    files(
      'error_queue.cpp', 'host_port.cpp', 'kernel_interface.cpp', 'lane_socket.cpp', 'udp_batch.cpp', 'udp_socket.cpp',
    ),
    dependencies: wire,
  ),
)
