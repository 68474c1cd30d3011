conf_folder = '-DWEIR_CONF="@0@"'.format(meson.project_source_root() / 'conf')

test('config',
  executable('config_test',
    files('dpu_test.cpp', 'fabric_test.cpp', 'reader_test.cpp', 'switch_config_test.cpp', 'units_test.cpp'),
    cpp_args: conf_folder,
    dependencies: [config, gtest],
    override_options: ['optimization=0']),
  suite: 'unit', timeout: 120)
