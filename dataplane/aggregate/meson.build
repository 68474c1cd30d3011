aggregate = declare_dependency(
  dependencies: [wire, reduce],
  link_with: static_library('aggregate',
    files('attendance.cpp', 'lane.cpp', 'lane_children.cpp', 'lane_parent.cpp', 'lane_quorum.cpp',
      'slot.cpp', 'tree_table.cpp'),
    dependencies: [wire, reduce],
  ),
)
