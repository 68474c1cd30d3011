pipeline_sources += files(
  'device_port.cpp', 'eswitch_offload.cpp', 'flow_rules.cpp', 'interface_port.cpp',
  'memif/link.cpp', 'memif/port.cpp', 'send_batch.cpp', 'socket_port.cpp',
)
