test('jobs',
  executable('jobs_test',
    files('admission_test.cpp', 'installation_test.cpp', 'registry_test.cpp', 'version_test.cpp'),
    dependencies: [checked_memory, jobs], override_options: ['optimization=0']),
  suite: 'unit')
