httplib = dependency('cpp-httplib', include_type: 'system')
# Management needs no speed, and JSON and HTTP compile much faster unoptimised.
http = declare_dependency(
  dependencies: [config, threads],
  link_with: static_library('http',
    files(
      'client.cpp', 'json.cpp', 'listener.cpp', 'message.cpp', 'router.cpp', 'server.cpp',
    ),
    dependencies: [config, httplib, json, threads],
    override_options: ['optimization=0'],
  ),
)
