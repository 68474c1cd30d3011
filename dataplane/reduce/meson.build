# A fused multiply-add rounds differently, and only some processors have one.
reduce_arguments = ['-ffp-contract=off']
# Optimise the kernels even in an unoptimised build, so that tests check the code that ships.
if get_option('b_sanitize') == 'none'
  reduce_arguments += '-O3'
endif

reduce = declare_dependency(
  dependencies: wire,
  link_with: static_library('reduce', files('block.cpp', 'kernel.cpp', 'restore.cpp'),
    dependencies: [highway, wire],
    cpp_args: reduce_arguments,
  ),
)
