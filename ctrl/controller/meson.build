# The planners do the heavy work, and JSON compiles much faster unoptimised.
controller = declare_dependency(
  dependencies: [api, config, jobs, log, plan, socket, threads],
  link_with: static_library('controller',
    files(
      'compiled_tree.cpp', 'controller.cpp', 'deployment.cpp', 'fabric_state.cpp', 'fault_log.cpp',
      'job_resolver.cpp', 'managed_jobs.cpp', 'planning.cpp', 'pooling.cpp', 'provisioner.cpp', 'rank_server.cpp',
      'rebalancer.cpp', 'reconciler.cpp', 'recovery.cpp', 'remote_switches.cpp', 'routes.cpp',
      'served_job.cpp', 'sizing.cpp',
    ),
    dependencies: [api, config, jobs, json, log, plan, socket, threads],
    override_options: ['optimization=0'],
  ),
)
