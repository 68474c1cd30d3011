checked_memory = declare_dependency(
  dependencies: [aggregate, gtest],
  link_with: static_library('checked_memory', 'checked_memory.cpp',
    dependencies: [aggregate, gtest]),
)

is_sanitized = get_option('b_sanitize') != 'none'
simulator = declare_dependency(
  dependencies: [checked_memory, host_protocol, jobs],
  link_with: static_library('simulator',
    files('../dataplane/reduce/reference.cpp', 'audit.cpp', 'cluster.cpp', 'controller.cpp',
      'fabric.cpp', 'heap.cpp', 'link.cpp', 'network.cpp', 'program.cpp', 'rank.cpp',
      'rounding.cpp', 'scenario.cpp', 'stranger.cpp', 'switch.cpp', 'tcp_flow.cpp', 'thread.cpp',
      'trace.cpp', 'workload.cpp'),
    dependencies: [checked_memory, host_protocol, jobs],
    override_options: [is_sanitized ? 'optimization=1' : 'optimization=2']),
)

mixed_test = executable('mixed_test', 'mixed_test.cpp', dependencies: simulator,
  override_options: ['optimization=1'])
test('mixed', mixed_test, suite: 'sim', timeout: 600)

sim_test = executable('sim_test',
  files('balance_test.cpp', 'compression_test.cpp', 'failover_test.cpp', 'failures_test.cpp',
    'goodput_test.cpp', 'hierarchy_test.cpp', 'liveness_test.cpp', 'memory_test.cpp',
    'path_test.cpp', 'planned_ranks_test.cpp', 'quorum_test.cpp', 'rank_trees_test.cpp',
    'recovery_test.cpp', 'results_test.cpp', 'split_test.cpp', 'stamps_test.cpp',
    'straggler_test.cpp'),
  dependencies: simulator, override_options: ['optimization=1'])

test('sim', sim_test, args: '--gtest_filter=-Goodput.*:Stamps.*:Balance.*:Recovery.*', suite: 'sim', timeout: 600)
# Its large tensors are slow under a sanitizer, and reach no other code.
if not is_sanitized
  test('goodput', sim_test, args: '--gtest_filter=Goodput.*:Stamps.*:Balance.*:Recovery.*', suite: 'sim', timeout: 600)
endif

# It checks that all its patches apply, and tries the few that are named here.
if not is_sanitized and not meson.is_cross_build()
  test('safeguards', find_program('safeguards.py'),
    args: ['--build', meson.project_build_root(), 'duplicate-chunk', 'keep-result', 'replay-result',
      'residual'],
    depends: mixed_test, suite: 'sim', timeout: 600)
endif
