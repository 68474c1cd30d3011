# Its public headers need none of DPDK's, so it passes on only what links.
switch = declare_dependency(
  dependencies: [config, jobs, log, threads, pipeline.partial_dependency(link_args: true, links: true)],
  link_with: static_library('switch',
    files(
      'daemon/assembly.cpp', 'daemon/capture.cpp', 'daemon/eal.cpp', 'daemon/memif_server.cpp',
      'daemon/offload.cpp', 'daemon/statistics.cpp', 'daemon/summary.cpp', 'daemon/threads.cpp',
      'jobs/job_service.cpp', 'jobs/roce_service.cpp', 'net/neighbours.cpp',
      'net/network_service.cpp', 'net/path_finder.cpp', 'net/pins.cpp', 'net/report_service.cpp',
      'net/responder.cpp', 'switch.cpp', 'switch_ports.cpp', 'switch_tables.cpp',
      'switch_trees.cpp',
    ),
    dependencies: [config, jobs, json, log, pipeline, threads],
    override_options: ['optimization=1'],
  ),
)

subdir('api')
