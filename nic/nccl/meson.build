nccl_tcp = static_library('nccl_tcp',
  files(
    '../library/variable.cpp', 'log.cpp', 'tcp/connection.cpp', 'tcp/handshake.cpp',
    'tcp/interfaces.cpp', 'tcp/pump_pool.cpp', 'tcp/stream.cpp', 'tcp/table.cpp',
  ),
  include_directories: public_include,
  dependencies: [base, threads],
)
nccl_core = static_library('nccl',
  files(
    'collnet.cpp', 'job.cpp', 'net.cpp', 'other_plugin.cpp', 'policy.cpp', 'tuner.cpp', 'vote.cpp',
  ),
  include_directories: public_include,
  link_with: nccl_tcp,
  dependencies: [base, dl],
)
