switch_dependencies = [config, jobs, pipeline, json, spdlog, threads]

# Its public headers need none of DPDK's, so it passes on only what links.
switch = declare_dependency(
  dependencies: [config, jobs, threads, pipeline.partial_dependency(link_args: true, links: true)],
  link_with: static_library('switch',
    files(
      'assembly.cpp',
      'capture.cpp',
      'eal.cpp',
      'job_service.cpp',
      'log.cpp',
      'memif_server.cpp',
      'neighbours.cpp',
      'network_service.cpp',
      'offload.cpp',
      'path_finder.cpp',
      'pins.cpp',
      'report_service.cpp',
      'responder.cpp',
      'roce_service.cpp',
      'statistics.cpp',
      'summary.cpp',
      'switch.cpp',
      'switch_ports.cpp',
      'switch_tables.cpp',
      'switch_trees.cpp',
      'threads.cpp',
    ),
    dependencies: switch_dependencies,
    override_options: ['optimization=1'],
  ),
)
