jobs = declare_dependency(
  dependencies: aggregate,
  link_with: static_library('jobs',
    files(
      'admission.cpp', 'connection.cpp', 'gathering.cpp', 'installation.cpp', 'job.cpp',
      'ledger.cpp', 'lobby.cpp', 'ration.cpp', 'registry.cpp', 'straggler_watch.cpp', 'uplink.cpp',
    ),
    dependencies: aggregate,
  ),
)
