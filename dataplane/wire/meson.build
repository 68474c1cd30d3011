wire = declare_dependency(
  include_directories: root_include,
  dependencies: sodium,
  link_with: static_library('wire',
    files('address.cpp', 'call.cpp', 'checksum.cpp', 'control.cpp', 'frame.cpp', 'plan.cpp',
      'host_port.cpp', 'icrc.cpp', 'int.cpp', 'printable.cpp', 'telemetry_report.cpp'),
    include_directories: root_include,
    dependencies: sodium,
  ),
)
