test('launch',
  executable('launch_test', 'ranks_test.cpp',
    dependencies: [gtest, launch, threads],
    override_options: ['optimization=0']),
  suite: 'unit', timeout: 120)
