socket = declare_dependency(
  dependencies: wire,
  link_with: static_library('socket',
    files(
      'host_port.cpp', 'kernel_interface.cpp', 'udp_batch.cpp', 'udp_socket.cpp',
    ),
    dependencies: wire,
  ),
)
