log = declare_dependency(
  dependencies: base,
  link_with: static_library('log',
    files(
      'log.cpp',
    ),
    dependencies: [base, spdlog],
    override_options: ['optimization=0'],
  ),
)
