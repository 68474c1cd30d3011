test('host_protocol',
  executable('host_protocol_test',
    files('../../dataplane/reduce/reference.cpp', 'agreement_test.cpp', 'residuals_test.cpp',
      'channel_test.cpp', 'session_test.cpp', 'split_search_test.cpp', 'streaming_test.cpp', 'window_test.cpp'),
    dependencies: [checked_memory, host_protocol], override_options: ['optimization=0']),
  suite: 'unit')
