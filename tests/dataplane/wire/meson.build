test('wire_protocol',
  executable('wire_protocol_test', files('protocol_test.cpp'),
    dependencies: [gtest, wire], override_options: ['optimization=0']),
  suite: 'unit')
