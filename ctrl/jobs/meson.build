jobs = declare_dependency(
  dependencies: aggregate,
  link_with: static_library('jobs',
    files('admission.cpp', 'gathering.cpp', 'job.cpp', 'ledger.cpp', 'registry.cpp'),
    dependencies: aggregate,
  ),
)
