# Beast and Asio are header-only.
cpp.check_header('boost/beast/version.hpp', required: true)

# Management needs no speed, and JSON and HTTP compile much faster unoptimised.
http = declare_dependency(
  dependencies: [config, threads],
  link_with: static_library('http',
    files('client.cpp', 'json.cpp', 'listener.cpp', 'message.cpp', 'router.cpp', 'server.cpp'),
    # Asio's checks of its own concepts and its older executors only cost compile time.
    cpp_args: ['-DBOOST_ASIO_DISABLE_CONCEPTS', '-DBOOST_ASIO_NO_TS_EXECUTORS'],
    dependencies: [config, json, threads],
    override_options: ['optimization=0'],
  ),
)
