bench = declare_dependency(
  dependencies: [weir_library, wire],
  link_with: static_library('bench', files('pattern.cpp', 'report.cpp', 'trial.cpp'),
    dependencies: [weir_library, wire, json, spdlog],
  ),
)
