public_include = include_directories('include')
subdir('protocol')
subdir('host')
if with_switch
  subdir('dpu')
endif

dl = cpp.find_library('dl', required: false)
exports = files('exports.map')
export_arguments = [
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  '-Wl,-z,nodelete',  # A progress thread may still be running in it.
]

driver_sources = files('library/channel_thread.cpp', 'library/driver.cpp', 'library/idler.cpp')
libweir = shared_library('weir',
  driver_sources,
  host_sources,
  files(
    'library/api.cpp', 'library/arguments.cpp', 'library/compression.cpp', 'library/background.cpp',
    'library/communicator.cpp', 'library/exit.cpp',
    'library/launcher.cpp', 'library/quorum_params.cpp', 'library/setup.cpp', 'library/signals.cpp',
    'library/aggregator_thread.cpp', 'library/listeners.cpp', 'library/regroup.cpp',
    'aggregator/socket_aggregator.cpp', 'transport/with_sockets.cpp',
    'library/variable.cpp', 'transport/fork_guard.cpp', 'transport/open.cpp',
    'transport/udp.cpp',
  ),
  include_directories: public_include,
  dependencies: [host_protocol, host_stage, jobs, socket, threads, dl],
  link_args: export_arguments,
  link_depends: exports,
  version: meson.project_version(),
  install: true,
)
weir_library = declare_dependency(include_directories: public_include, link_with: libweir)

install_headers('include/weir/weir.h', 'include/weir/weir.hpp', subdir: 'weir')
import('pkgconfig').generate(libweir,
  description: 'Collectives through Weir switches, or among the ranks alone',
)

modules = {}
if dpdk.found() and not get_option('dpdk_transport').disabled()
  dpdk_transport_sources = files(
    'transport/dpdk/eal.cpp', 'transport/dpdk/ethdev.cpp', 'transport/dpdk/memif.cpp',
    'transport/dpdk/memif_control.cpp', 'transport/dpdk/module.cpp', 'transport/dpdk/udp_stack.cpp',
    'transport/fork_guard.cpp',
  )
  modules += {'dpdk': [dpdk_transport_sources, ethdev]}
endif
# libibverbs 1.11 is rdma-core 32, the first to tell a GID's type.
ibverbs = dependency('libibverbs', version: '>= 1.11', include_type: 'system',
  required: get_option('verbs_transport'))
if ibverbs.found()
  modules += {'verbs': [
    files('transport/fork_guard.cpp', 'transport/udp.cpp', 'transport/verbs/module.cpp',
      'transport/verbs/port.cpp',
      'transport/verbs/queue_pair.cpp', 'transport/verbs/connection.cpp',
      'transport/verbs/regions.cpp'),
    [ibverbs, dl],
  ]}
endif
subdir('weir')

plugin_links = weir_library
if get_option('wheel')
  subdir('python')
endif

# NCCL finds the plugin on the library path, so it lies beside libweir.
subdir('nccl')
nccl_plugin = shared_library('nccl-net-weir',
  link_whole: nccl_core,
  dependencies: plugin_links,
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'nccl/exports.map',
    '-Wl,-z,nodelete',  # NCCL unloads it after each last communicator, and keeps its strings.
  ],
  link_depends: files('nccl/exports.map'),
  install: true,
  install_rpath: '$ORIGIN',
  override_options: get_option('wheel') ? ['b_lundef=false'] : [],
)
