test('doctor',
  executable('doctor_test', 'checks_test.cpp',
    dependencies: [gtest, doctor],
    override_options: ['optimization=0']),
  suite: 'unit', timeout: 120)
