roce = declare_dependency(
  dependencies: wire,
  link_with: static_library('roce',
    files('pacer.cpp', 'queue_pair.cpp', 'requester.cpp', 'responder.cpp'),
    dependencies: wire,
  ),
)
