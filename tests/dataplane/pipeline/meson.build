memif_client_sources = files(
  '../../../nic/transport/dpdk/memif.cpp',
  '../../../nic/transport/dpdk/memif_control.cpp',
)
memif_client = declare_dependency(
  include_directories: public_include,
  link_with: static_library('memif_client', memif_client_sources,
    include_directories: public_include,
    dependencies: [wire, dpdk],
  ),
)

executable('memif_load', 'memif_load.cpp', dependencies: [memif_client, wire])

benchmark('slots',
  executable('slot_benchmark', 'slot_benchmark.cpp',
    dependencies: [google_benchmark, pipeline, switch]),
  timeout: 300)
