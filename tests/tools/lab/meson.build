test('layout',
  executable('layout_test', 'delay_line_test.cpp', 'layout_test.cpp',
    cpp_args: conf_folder,
    dependencies: [gtest, lab],
    override_options: ['optimization=0']),
  suite: 'unit', timeout: 120)
