# The public headers need none of DPDK's, so dependents get only DPDK's link flags.
switch = declare_dependency(
  dependencies: [config, jobs, log, threads, pipeline.partial_dependency(link_args: true, links: true)],
  link_with: static_library('switch',
    files(
      'control_thread.cpp', 'switch.cpp',
      'daemon/assembly.cpp', 'daemon/eal.cpp', 'daemon/footprint.cpp', 'daemon/machine.cpp',
      'daemon/memif_server.cpp', 'daemon/memory_layout.cpp', 'daemon/shared_nic.cpp', 'daemon/threads.cpp',
      'jobs/job_service.cpp', 'jobs/roce_service.cpp',
      'manage/capture.cpp', 'manage/device_manager.cpp', 'manage/job_manager.cpp',
      'manage/link_watcher.cpp', 'manage/log_levels.cpp', 'manage/port_manager.cpp',
      'manage/reloader.cpp', 'manage/statistics.cpp', 'manage/table_manager.cpp',
      'net/neighbours.cpp', 'net/network_service.cpp', 'net/path_finder.cpp', 'net/pins.cpp',
      'net/report_service.cpp', 'net/slow_path.cpp',
    ),
    dependencies: [config, jobs, log, pipeline, threads],
    override_options: ['optimization=1'],
  ),
)

subdir('api')
