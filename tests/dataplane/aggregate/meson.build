test('aggregate',
  executable('aggregate_test',
    files('backlog_test.cpp', 'buffer_quota_test.cpp', 'bundle_test.cpp', 'inner_lane_test.cpp',
      'intake_test.cpp', 'lane_test.cpp', 'slot_test.cpp'),
    dependencies: [checked_memory], override_options: ['optimization=0']),
  suite: 'unit')
