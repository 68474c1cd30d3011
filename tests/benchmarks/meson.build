# tools/compare builds these by name, also in a build without tests.
with_tests = get_option('tests')
google_benchmark = dependency('benchmark', include_type: 'system', required: with_tests,
  disabler: true)

memif_client = declare_dependency(
  include_directories: public_include,
  link_with: static_library('memif_client',
    files('../../nic/transport/dpdk/memif.cpp', '../../nic/transport/dpdk/memif_control.cpp',
      '../../nic/transport/fork_guard.cpp'),
    include_directories: public_include,
    dependencies: [wire, dpdk],
    build_by_default: false,
  ),
)

executable('memif_load', 'memif_load.cpp', dependencies: [memif_client, wire],
  build_by_default: with_tests)

driver = declare_dependency(sources: driver_sources, include_directories: public_include,
  dependencies: [host_protocol, threads])

foreach name, libraries : {'kernel': [reduce], 'rank': [driver], 'slot': [pipeline, switch]}
  program = executable(name + '_benchmark', name + '_benchmark.cpp',
    dependencies: [google_benchmark, libraries], build_by_default: with_tests)
  # Ninja builds every registered benchmark by default.
  if with_tests
    benchmark(name, program, timeout: 300)
  endif
endforeach
