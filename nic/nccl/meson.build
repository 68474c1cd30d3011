nccl_core = static_library('nccl',
  files(
    '../library/variable.cpp', 'collnet.cpp', 'job.cpp', 'log.cpp', 'net.cpp', 'other_plugin.cpp',
    'policy.cpp', 'tcp/connection.cpp', 'tcp/handshake.cpp', 'tcp/interfaces.cpp',
    'tcp/pump_pool.cpp', 'tcp/stream.cpp', 'tcp/table.cpp', 'tuner.cpp', 'vote.cpp',
  ),
  include_directories: public_include,
  dependencies: [base, threads, dl],
)
