highway = dependency('libhwy', version: '>= 1.0.3', include_type: 'system')

reduce = declare_dependency(
  include_directories: root_include,
  link_with: static_library('reduce', files('block.cpp', 'kernel.cpp'),
    include_directories: root_include,
    dependencies: highway,
    # A fused multiply-add rounds differently, and only some processors have one.
    cpp_args: '-ffp-contract=off',
  ),
)
