test('api',
  executable('api_test', 'api_test.cpp',
    dependencies: [gtest, api],
    override_options: ['optimization=0']),
  suite: 'unit', timeout: 120)
