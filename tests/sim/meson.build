checked_memory = declare_dependency(
  dependencies: [aggregate, gtest],
  link_with: static_library('checked_memory', 'checked_memory.cpp',
    dependencies: [aggregate, gtest]),
)

sim_test = executable('sim_test',
  files('../dataplane/reduce/reference.cpp', 'audit.cpp', 'cluster.cpp', 'controller.cpp', 'fabric.cpp',
    'failover_test.cpp', 'failures_test.cpp', 'goodput_test.cpp', 'hierarchy_test.cpp', 'link.cpp',
    'mixed_test.cpp', 'network.cpp', 'program.cpp', 'quorum_test.cpp', 'straggler_test.cpp',
    'compression_test.cpp', 'rank.cpp', 'results_test.cpp', 'rounding.cpp', 'scenario.cpp', 'stranger.cpp', 'switch.cpp', 'thread.cpp',
    'workload.cpp', 'balance_test.cpp', 'heap.cpp', 'liveness_test.cpp', 'memory_test.cpp',
    'path_test.cpp', 'planned_ranks_test.cpp', 'rank_trees_test.cpp',
    'recovery_test.cpp', 'tcp_flow.cpp', 'stamps_test.cpp'),
  dependencies: [checked_memory, host_protocol, jobs], override_options: ['optimization=1'])

test('sim', sim_test, args: '--gtest_filter=-Goodput.*:Stamps.*:Balance.*:Recovery.*', suite: 'sim', timeout: 600)
# Its large tensors are slow under a sanitizer, and reach no other code.
if get_option('b_sanitize') == 'none'
  test('goodput', sim_test, args: '--gtest_filter=Goodput.*:Stamps.*:Balance.*:Recovery.*', suite: 'sim', timeout: 600)
endif

# It checks that all its patches apply, and tries the few that are named here.
if get_option('b_sanitize') == 'none' and not meson.is_cross_build()
  test('safeguards', find_program('safeguards.py'),
    args: ['--build', meson.project_build_root(), 'duplicate-chunk', 'keep-result', 'replay-result',
      'residual'],
    depends: sim_test, suite: 'sim', timeout: 600)
endif
