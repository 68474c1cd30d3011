# Only the replay needs speed, and JSON compiles much faster unoptimised.
place_service = static_library('place_service',
  files(
    'codec.cpp',
    'print.cpp',
    'replay/trace.cpp',
    'service/client.cpp',
    'service/daemon.cpp',
    'service/envelope.cpp',
    'service/state_file.cpp',
    'service/switch_poller.cpp',
  ),
  dependencies: [api, config, json, threads],
  override_options: ['optimization=0'],
)

place_core = static_library('place',
  files(
    'agent.cpp',
    'auction/auction.cpp',
    'auction/bidder.cpp',
    'auction/resource_view.cpp',
    'auction/central.cpp',
    'auction/widest_paths.cpp',
    'cluster.cpp',
    'job.cpp',
    'lease/lease_table.cpp',
    'lease/reservation.cpp',
    'origin/lease_client.cpp',
    'origin/origin.cpp',
    'replay/lockstep.cpp',
    'replay/replay.cpp',
    'replay/traffic.cpp',
  ),
  dependencies: config,
  override_options: ['optimization=2'],
)

# The core is first, so that the linker keeps its optimised copies of inline functions.
place = declare_dependency(
  dependencies: [api, config, csv, log, plan, socket, threads],
  link_with: [place_core, place_service],
)
