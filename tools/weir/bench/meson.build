bench = declare_dependency(
  dependencies: [weir_library, wire, config, csv],
  link_with: static_library('bench',
    files('benchmark_case.cpp', 'compute_times.cpp', 'pattern.cpp', 'step_times.cpp', 'steps.cpp'),
    dependencies: [weir_library, wire, config],
  ),
)
