place_faults = static_library('place_faults', 'faults_test.cpp',
  dependencies: [config, gtest], override_options: ['optimization=1'])

test('place',
  executable('place_test', files('auction_test.cpp', 'input_test.cpp'),
    link_whole: place_faults,
    dependencies: [gtest, place],
    override_options: ['optimization=0']),
  suite: 'unit', timeout: 300)
