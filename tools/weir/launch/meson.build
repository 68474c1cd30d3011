launch = declare_dependency(
  dependencies: base,
  link_with: static_library('launch',
    files('interrupts.cpp', 'job_control.cpp', 'process.cpp', 'program.cpp', 'ranks.cpp', 'subreaper.cpp'),
    dependencies: [base, threads],
    override_options: ['optimization=0'],
  ),
)
