doctor = declare_dependency(
  dependencies: config,
  link_with: static_library('doctor',
    files('devices.cpp', 'finding.cpp', 'machine.cpp', 'path.cpp', 'probe.cpp', 'resources.cpp'),
    dependencies: [config, dpdk.partial_dependency(compile_args: true, includes: true), json],
    override_options: ['optimization=0'],
  ),
)
