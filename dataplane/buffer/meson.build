pipeline_sources += files(
  'pools.cpp',
)
