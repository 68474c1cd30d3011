doctor = declare_dependency(
  dependencies: [dl, switch, weir_library],
  link_with: static_library('doctor',
    files('addresses.cpp', 'devices.cpp', 'drivers.cpp', 'finding.cpp', 'nccl.cpp', 'path.cpp',
      'probe.cpp', 'report.cpp', 'resources.cpp', 'roce.cpp', 'roce_probe.cpp'),
    dependencies: [config, dpdk.partial_dependency(compile_args: true, includes: true), json,
      weir_library],
    override_options: ['optimization=0'],
  ),
)
