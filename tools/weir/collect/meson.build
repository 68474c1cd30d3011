collect = declare_dependency(
  dependencies: wire,
  link_with: static_library('collect', files('parsed_report.cpp', 'summary.cpp'),
    dependencies: [json, wire],
    override_options: ['optimization=1'],
  ),
)
