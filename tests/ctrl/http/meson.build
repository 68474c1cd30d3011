test('http',
  executable('http_test', 'http_test.cpp',
    dependencies: [gtest, http],
    override_options: ['optimization=0']),
  suite: 'unit', timeout: 120)
