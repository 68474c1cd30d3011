base = declare_dependency(
  include_directories: root_include,
  dependencies: [fmt, sodium],
  link_with: static_library('base', files('printable.cpp', 'secret.cpp'),
    include_directories: root_include,
    dependencies: [fmt, sodium],
  ),
)
