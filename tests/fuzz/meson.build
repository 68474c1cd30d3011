# Only Clang has libFuzzer. Without it the targets are still known to lint, and are not built.
fuzz = executable('fuzz',
  files('auction.cpp', 'config.cpp', 'control.cpp', 'frames.cpp', 'held_port.cpp', 'host.cpp',
    'int.cpp', 'main.cpp', 'mend.cpp', 'packets.cpp', 'released.cpp', 'roce.cpp', 'shell.cpp',
    'test_switch.cpp', 'testbed.cpp', 'traces.cpp'),
  files('../../nic/host/board.cpp', '../../nic/library/launcher.cpp'),
  include_directories: public_include,
  link_with: nccl_tcp,
  cpp_args: conf_folder,
  link_args: '-fsanitize=fuzzer',
  dependencies: [bench, collect, controller, host_stage, pipeline, place, shell, spdlog,
    switch_api],
  override_options: ['unity=off'],  # Each target has its own run() and seeds().
  build_by_default: with_fuzzers)

# Runs, for about two seconds each.
runs = {'frames': 2000, 'packets': 500, 'int': 10000, 'roce': 10000, 'control': 500, 'auction': 500,
  'shell': 1000, 'config': 1000, 'traces': 3000, 'released': 2000, 'host': 2000}
foreach name, count : with_fuzzers ? runs : {}
  test('fuzz_' + name, files('seeded-run'), args: [fuzz, name, count.to_string()],
    suite: 'fuzz', timeout: 600)
endforeach
