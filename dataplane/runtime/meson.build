pipeline_sources += files(
  'core.cpp', 'dataplane.cpp', 'egress_queue.cpp', 'idler.cpp', 'mailbox.cpp', 'tap.cpp',
  'worker.cpp',
)
