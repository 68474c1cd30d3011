yaml = dependency('yaml-cpp', include_type: 'system')

config = declare_dependency(
  dependencies: socket,
  link_with: static_library('config',
    files(
      'document.cpp',
      'dpu_keys.cpp',
      'fabric.cpp',
      'json_screen.cpp',
      'reader.cpp',
      'spelling.cpp',
      'switch_load.cpp',
      'switch_ports.cpp',
      'switch_print.cpp',
      'switch_resolve.cpp',
      'switch_routes.cpp',
      'telemetry_keys.cpp',
      'text_file.cpp',
      'units.cpp',
      'yaml_screen.cpp',
    ),
    dependencies: [json, socket, yaml],
    override_options: ['optimization=1'],
  ),
)
