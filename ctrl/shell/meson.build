shell = declare_dependency(
  dependencies: [api, json, log],
  link_with: static_library('shell',
    files(
      'command.cpp',
      'input.cpp',
      'layout.cpp',
      'parser.cpp',
      'render.cpp',
      'script.cpp',
      'shell.cpp',
      'testpmd.cpp',
    ),
    # DPDK 22.11 still calls rdline_new experimental.
    cpp_args: '-DALLOW_EXPERIMENTAL_API',
    dependencies: [api, dpdk, json, log],
    override_options: ['optimization=0'],
  ),
)
