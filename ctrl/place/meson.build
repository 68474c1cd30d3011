# What the replay does not run needs no speed, and JSON compiles much faster unoptimised.
place_service = static_library('place_service',
  files(
    'codec.cpp',
    'print.cpp',
    'replay/trace.cpp',
    'service/client.cpp',
    'service/daemon.cpp',
    'service/seal.cpp',
    'service/state_file.cpp',
    'service/watcher.cpp',
  ),
  dependencies: [api, config, json, threads],
  override_options: ['optimization=0'],
)

place_core = static_library('place',
  files(
    'agent.cpp',
    'auction/auction.cpp',
    'auction/bidder.cpp',
    'auction/board.cpp',
    'auction/central.cpp',
    'auction/ways.cpp',
    'cluster.cpp',
    'job.cpp',
    'lease/desk.cpp',
    'lease/desk_leases.cpp',
    'lease/ledger.cpp',
    'lease/reservation.cpp',
    'replay/lockstep.cpp',
    'replay/replay.cpp',
    'replay/traffic.cpp',
  ),
  dependencies: config,
  override_options: ['optimization=2'],
)

# The core is first, so that the linker keeps its optimised copies of inline functions.
place = declare_dependency(
  dependencies: [api, config, log, plan, socket, threads],
  link_with: [place_core, place_service],
)
