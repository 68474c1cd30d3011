simulator = declare_dependency(
  dependencies: [gtest, host_protocol, jobs],
  link_with: static_library('simulator',
    files('../dataplane/reduce/reference.cpp', 'checked_memory.cpp', 'cluster.cpp', 'link.cpp',
      'network.cpp', 'rank.cpp', 'scenario.cpp', 'stranger.cpp', 'switch.cpp', 'workload.cpp'),
    dependencies: [gtest, host_protocol, jobs],
  ),
)

test('sim',
  executable('sim_test', files('failures_test.cpp', 'results_test.cpp'), dependencies: simulator),
  suite: 'sim', timeout: 600)
