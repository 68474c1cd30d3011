test('roce',
  executable('roce_test', files('queue_pair_test.cpp'),
    dependencies: [gtest, roce], override_options: ['optimization=0']),
  suite: 'unit')
