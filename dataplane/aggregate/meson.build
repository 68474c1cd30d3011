aggregate = declare_dependency(
  dependencies: [wire, reduce],
  link_with: static_library('aggregate',
    files('lane.cpp', 'lane_children.cpp', 'lane_parent.cpp', 'slot.cpp', 'tree_table.cpp'),
    dependencies: [wire, reduce],
  ),
)
