subdir('base')
subdir('wire')
subdir('socket')
subdir('reduce')
if with_switch
  subdir('aggregate')
  subdir('roce')
  subdir('forward')
  subdir('telemetry')

  # These four folders are one library, so that calls between them inline.
  pipeline_sources = []
  subdir('buffer')
  subdir('port')
  subdir('runtime')
  subdir('nodes')
  pipeline = declare_dependency(
    dependencies: [aggregate, forward, roce, socket, telemetry],
    link_with: static_library('pipeline', pipeline_sources,
      dependencies: [aggregate, forward, roce, socket, telemetry],
    ),
  )
endif
