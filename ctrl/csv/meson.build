csv = declare_dependency(
  dependencies: config,
  link_with: static_library('csv', 'table.cpp',
    dependencies: config,
    override_options: ['optimization=2'],
  ),
)
