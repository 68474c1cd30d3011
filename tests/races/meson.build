# In other builds it is only known to lint.
with_races = get_option('b_sanitize') == 'thread'
races_test = executable('races_test',
  files('../fuzz/held_port.cpp', '../fuzz/mend.cpp', 'collnet_test.cpp', 'control_test.cpp',
    'hosts.cpp', 'library_test.cpp', 'rank_trees_test.cpp', 'sanitizer.cpp',
    'shared_memory_test.cpp', 'star.cpp'),
  dependencies: [controller, gtest, host_stage, pipeline, shell, spdlog, switch_api, tbb,
    weir_library],
  link_with: nccl_plugin,
  build_by_default: with_races)

if with_races
  test('races', races_test, depends: transport_modules['dpdk'], suite: 'races', timeout: 600)
endif
