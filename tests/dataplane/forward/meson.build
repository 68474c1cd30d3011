test('forward', executable('forward_test', 'ipv4_test.cpp', dependencies: [gtest, forward]),
  suite: 'unit')
