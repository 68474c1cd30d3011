httplib = dependency('cpp-httplib', include_type: 'system')

# Management needs no speed, and JSON and HTTP compile much faster unoptimised.
api = declare_dependency(
  dependencies: [config, threads],
  link_with: static_library('api',
    files(
      'client.cpp',
      'json.cpp',
      'listener.cpp',
      'message.cpp',
      'page.cpp',
      'router.cpp',
      'server.cpp',
      'tree_json.cpp',
      'values.cpp',
    ),
    dependencies: [config, httplib, json, threads],
    override_options: ['optimization=0'],
  ),
)

switch_api = declare_dependency(
  dependencies: [api, switch],
  link_with: static_library('switch_api',
    files('metrics.cpp', 'switch_json.cpp', 'switch_routes.cpp', 'telemetry.cpp',
      'tree_routes.cpp'),
    dependencies: [api, dpdk, json],
    override_options: ['optimization=0'],
  ),
)
