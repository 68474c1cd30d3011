# The stage's logic, which has no sockets, clocks or threads.
host_stage = declare_dependency(
  dependencies: [host_protocol, jobs],
  link_with: static_library('host_stage',
    files('diagnosis.cpp', 'meter.cpp', 'mover.cpp', 'pieces.cpp', 'region.cpp', 'rewording.cpp',
      'router.cpp', 'stage.cpp'),
    dependencies: [host_protocol, jobs],
  ),
)

# These go into libweir.
host_sources = files('bell.cpp', 'board.cpp', 'collectives.cpp', 'first_ranks.cpp',
  'shared_memory.cpp', 'signals.cpp', 'stage_driver.cpp', 'stage_setup.cpp',
  'staged_communicator.cpp')
