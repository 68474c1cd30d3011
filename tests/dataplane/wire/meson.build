test('wire_protocol',
  executable('wire_protocol_test', files('codec_test.cpp', 'icrc_test.cpp', 'protocol_test.cpp'),
    dependencies: [gtest, wire], override_options: ['optimization=0']),
  suite: 'unit')
