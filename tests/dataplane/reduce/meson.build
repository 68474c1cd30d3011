test('reduce',
  executable('reduce_test', files('kernel_test.cpp', 'reference.cpp'),
    dependencies: [gtest, highway, reduce]),
  suite: 'unit', timeout: 300)

benchmark('reduce',
  executable('reduce_benchmark', 'kernel_benchmark.cpp', dependencies: [google_benchmark, reduce]),
  timeout: 300)
