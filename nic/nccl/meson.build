# Nothing here links to what libweir needs, which a wheel brings in its own way.
nccl_includes = [root_include, public_include]
nccl_tcp = static_library('nccl_tcp',
  files(
    '../library/variable.cpp', 'log.cpp', 'tcp/connection.cpp', 'tcp/handshake.cpp',
    'tcp/interfaces.cpp', 'tcp/pump_pool.cpp', 'tcp/stream.cpp', 'tcp/table.cpp',
  ),
  include_directories: nccl_includes,
  dependencies: [fmt, threads],
)
nccl_core = static_library('nccl',
  files(
    '../../dataplane/base/printable.cpp', 'collnet.cpp', 'job.cpp', 'net.cpp', 'other_plugin.cpp',
    'policy.cpp', 'tuner.cpp', 'vote.cpp',
  ),
  include_directories: nccl_includes,
  link_with: nccl_tcp,
  dependencies: [fmt, dl],
)
