test('controller',
  executable('controller_test', files('controller_test.cpp', 'ranks_test.cpp'),
    dependencies: [controller, gtest], override_options: ['optimization=0']),
  suite: 'unit', timeout: 120)
