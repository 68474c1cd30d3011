test('host_protocol',
  executable('host_protocol_test', files('agreement_test.cpp', 'session_test.cpp', 'window_test.cpp'),
    dependencies: [checked_memory, host_protocol], override_options: ['optimization=0']),
  suite: 'unit')
