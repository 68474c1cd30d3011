collect = declare_dependency(
  dependencies: wire,
  link_with: static_library('collect', files('board.cpp', 'sighting.cpp'),
    dependencies: [json, wire],
    override_options: ['optimization=1'],
  ),
)
