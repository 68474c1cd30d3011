dpu = declare_dependency(
  include_directories: root_include,
  link_with: static_library('dpu', files('handover.cpp', 'port_owner.cpp'),
    include_directories: root_include,
    dependencies: [base, json],
    override_options: ['optimization=0'],
  ),
)
