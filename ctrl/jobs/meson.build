jobs = declare_dependency(
  dependencies: aggregate,
  link_with: static_library('jobs',
    files(
      'admission.cpp', 'control_io.cpp', 'installation.cpp', 'job.cpp', 'local_job.cpp',
      'parent_link.cpp', 'pending_job.cpp', 'progress_tracker.cpp', 'registry.cpp', 'rendezvous.cpp',
      'straggler_detector.cpp', 'tree_store.cpp',
    ),
    dependencies: aggregate,
  ),
)
