launch = declare_dependency(
  include_directories: root_include,
  link_with: static_library('launch',
    files('interrupts.cpp', 'keeper.cpp', 'program.cpp', 'ranks.cpp'),
    include_directories: root_include,
    dependencies: threads,
  ),
)
