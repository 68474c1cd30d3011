test('host_stage',
  executable('host_stage_test',
    files('../../dataplane/reduce/reference.cpp', '../../sim/rounding.cpp', '../../sim/workload.cpp',
      'diagnosis_test.cpp',
      'model.cpp', 'stage_test.cpp'),
    dependencies: [gtest, host_stage], override_options: ['optimization=1']),
  suite: 'unit')
