test('command',
  executable('command_test', 'command_test.cpp', dependencies: [command, gtest],
    override_options: ['optimization=0']),
  suite: 'unit')
