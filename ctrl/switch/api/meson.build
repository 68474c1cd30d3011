switch_api = declare_dependency(
  dependencies: [api, switch],
  link_with: static_library('switch_api',
    files(
      'metrics.cpp', 'summary.cpp', 'switch_json.cpp', 'switch_routes.cpp', 'telemetry.cpp',
    ),
    dependencies: [api, dpdk, json, log],
    override_options: ['optimization=0'],
  ),
)
