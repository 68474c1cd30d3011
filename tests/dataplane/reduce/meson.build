test('reduce',
  executable('reduce_test', files('codec_test.cpp', 'kernel_test.cpp', 'reference.cpp'),
    dependencies: [gtest, highway, reduce]),
  suite: 'unit', timeout: 300)
