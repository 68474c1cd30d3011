test('plan',
  executable('plan_test',
    files('dpus_test.cpp', 'ranks_test.cpp', 'rate_test.cpp', 'traffic_test.cpp', 'validate_test.cpp'),
    dependencies: [gtest, plan],
    override_options: ['optimization=0']),
  suite: 'unit', timeout: 300)
