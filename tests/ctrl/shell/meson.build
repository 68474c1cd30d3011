test('shell',
  executable('shell_test', 'parser_test.cpp',
    dependencies: [gtest, shell],
    override_options: ['optimization=0']),
  suite: 'unit', timeout: 120)
