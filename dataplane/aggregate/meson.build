aggregate = declare_dependency(
  dependencies: [wire, reduce],
  link_with: static_library('aggregate',
    files('lane.cpp', 'slot.cpp', 'tree_table.cpp'),
    dependencies: [wire, reduce],
  ),
)
