aggregate = declare_dependency(
  dependencies: [wire, reduce],
  link_with: static_library('aggregate',
    files(
      'direct_path.cpp', 'downlink.cpp', 'elastic_window.cpp', 'intake.cpp', 'io.cpp', 'lane.cpp',
      'poll_answer.cpp', 'quorum_estimator.cpp', 'quorum_root.cpp', 'return_paths.cpp', 'slot.cpp',
      'slot_array.cpp', 'slot_ring.cpp', 'tree_table.cpp', 'uplink.cpp', 'wait_tracker.cpp',
    ),
    dependencies: [wire, reduce],
  ),
)
