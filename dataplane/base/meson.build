base = declare_dependency(
  include_directories: root_include,
  dependencies: fmt,
  link_with: static_library('base', 'printable.cpp',
    include_directories: root_include,
    dependencies: fmt,
  ),
)
