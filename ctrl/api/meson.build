httplib = dependency('cpp-httplib', include_type: 'system')

# Management needs no speed, and JSON and HTTP compile much faster unoptimised.
api = declare_dependency(
  dependencies: [config, threads],
  link_with: static_library('api',
    files('client.cpp', 'listener.cpp', 'message.cpp', 'router.cpp', 'server.cpp'),
    dependencies: [config, httplib, json, threads],
    override_options: ['optimization=0'],
  ),
)
