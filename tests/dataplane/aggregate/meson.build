test('aggregate',
  executable('aggregate_test', files('lane_test.cpp'),
    dependencies: [checked_memory], override_options: ['optimization=0']),
  suite: 'unit')
