launch = declare_dependency(
  dependencies: base,
  link_with: static_library('launch',
    files('interrupts.cpp', 'keeper.cpp', 'process.cpp', 'program.cpp', 'ranks.cpp'),
    dependencies: [base, threads],
  ),
)
