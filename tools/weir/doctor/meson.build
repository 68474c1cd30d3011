doctor = declare_dependency(
  dependencies: [config, weir_library],
  link_with: static_library('doctor',
    files('devices.cpp', 'finding.cpp', 'machine.cpp', 'path.cpp', 'probe.cpp', 'resources.cpp',
      'roce.cpp', 'roce_probe.cpp'),
    dependencies: [config, dpdk.partial_dependency(compile_args: true, includes: true), json,
      weir_library],
    override_options: ['optimization=0'],
  ),
)
