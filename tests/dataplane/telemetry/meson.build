test('telemetry',
  executable('telemetry_test', 'contention_test.cpp',
    dependencies: [base, gtest], override_options: ['optimization=0']),
  suite: 'unit')
