wire = declare_dependency(
  dependencies: base,
  link_with: static_library('wire',
    files(
      'int/header.cpp', 'int/report.cpp', 'net/address.cpp', 'net/checksum.cpp', 'net/frame.cpp',
      'roce/icrc.cpp', 'weir/call.cpp', 'weir/challenge.cpp', 'weir/control.cpp',
      'weir/header.cpp', 'weir/mtu_probe.cpp', 'weir/plan.cpp', 'weir/refusal.cpp',
      'weir/version1.cpp',
    ),
    dependencies: base,
  ),
)
