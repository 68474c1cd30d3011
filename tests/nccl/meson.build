# tools/compare builds speed_rank by name, also in a build without tests.
stock_nccl = declare_dependency(
  include_directories: root_include,
  dependencies: dl,
  link_with: static_library('stock_nccl', files('stock/library.cpp', 'stock/proxy.cpp'),
    include_directories: root_include, build_by_default: false),
)
executable('speed_rank', 'speed_rank.cpp', dependencies: stock_nccl, build_by_default: with_tests)
if not with_tests
  subdir_done()
endif
executable('proxy_rank', 'proxy_rank.cpp', dependencies: stock_nccl)
executable('print_layout', 'print_layout.cpp', include_directories: root_include)

# Each of these shows a loader only some versions.
other_plugin = static_library('other_plugin', 'other_plugin.cpp', dependencies: base)
variants = {'weirv8': [nccl_core, 'ncclNetPlugin_v8; ncclCollNetPlugin_v8; ncclTunerPlugin_v3']}
foreach version : ['8', '9', '10', '11']
  variants += {'other' + version: [other_plugin, 'ncclNetPlugin_v' + version]}
endforeach
plugins = {}
foreach name, parts : variants
  map = configure_file(input: 'exports.map.in', output: name + '.map',
    configuration: {'symbols': parts[1]})
  plugins += {name: shared_module('nccl-net-' + name,
    link_whole: parts[0],
    link_with: nccl_tcp,
    dependencies: weir_library,
    link_args: '-Wl,--version-script=' + meson.current_build_dir() / name + '.map',
    link_depends: map,
  )}
endforeach

# They are quick, so the suite `races` runs them all under ThreadSanitizer too.
nccl_test = executable('nccl_test', files('net_test.cpp', 'old_tuner_test.cpp', 'vote_test.cpp'),
  link_whole: nccl_core, dependencies: [base, gtest, weir_library],
  override_options: ['optimization=0'])
threaded = {'NCCL_SOCKET_NTHREADS': '2', 'NCCL_NSOCKS_PERTHREAD': '2'}
settings = {'default': {}, 'threads': threaded, 'one_stream': {'NCCL_SOCKET_NTHREADS': '0'}}
foreach version : ['8', '9', '10', '11']
  settings += {'v' + version: {'WEIR_NCCL_NET': plugins['other' + version].full_path()}}
endforeach
others = [plugins['other8'], plugins['other9'], plugins['other10'], plugins['other11']]
foreach name, variables : settings
  test('nccl_' + name, nccl_test, env: variables + {'NCCL_SOCKET_IFNAME': 'lo'}, depends: others,
    suite: with_races ? 'races' : 'unit', timeout: 300)
endforeach
