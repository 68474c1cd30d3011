# This folder gives the modules the place beside libweir that they have when installed.
dpdk_transport = shared_module('weir-dpdk', dpdk_transport_sources,
  name_prefix: '',
  include_directories: public_include,
  dependencies: [wire, dpdk, threads],
  link_args: export_arguments,
  link_depends: exports,
  install: true,
  install_tag: 'runtime',
  install_dir: get_option('libdir') / 'weir',
)
