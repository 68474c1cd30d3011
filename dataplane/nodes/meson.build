pipeline_sources += files(
  'aggregator.cpp', 'forwarder.cpp', 'ingress.cpp', 'int_agent.cpp', 'monitor.cpp', 'reporter.cpp',
  'roce_endpoint.cpp',
)
