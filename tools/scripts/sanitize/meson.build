# What Clang adds to a build with a sanitizer.
precompiled = run_command(files('../precompile'), meson.current_build_dir(),
  cpp.cmd_array(), get_option('cpp_args'), '-fsanitize=' + get_option('b_sanitize'), '-fPIC',
  '-pthread', check: true)
add_project_arguments('-fPIC', '-pthread', precompiled.stdout().strip().split('\n'),
  language: 'cpp')
# Clang blames the callers of libstdc++ 12's stable_sort for what that uses.
add_project_arguments('-Wno-deprecated-declarations', language: 'cpp')

if with_fuzzers
  # Less than -fsanitize=fuzzer-no-link, since the other tests pay for it too.
  add_project_arguments('-fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp',
    '-fsanitize-coverage-ignorelist=' + meson.current_source_dir() / 'not-covered.txt',
    language: 'cpp')
elif get_option('b_sanitize') == 'thread'
  # On x86, DPDK's rings otherwise use volatile, whose ordering ThreadSanitizer cannot see.
  add_project_arguments('-DRTE_USE_C11_MEM_MODEL', '-O0', language: 'cpp')
endif
