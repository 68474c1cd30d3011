bench = declare_dependency(
  dependencies: [weir_library, wire, config],
  link_with: static_library('bench',
    files('pace.cpp', 'pattern.cpp', 'report.cpp', 'step_times.cpp', 'steps.cpp', 'trial.cpp'),
    dependencies: [weir_library, wire, config, json, spdlog],
  ),
)
