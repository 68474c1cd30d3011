# Only a large fabric's routes and delayed frames take time, and JSON compiles faster unoptimised.
lab_layout = static_library('lab_layout', 'delayed_link.cpp', 'layout.cpp',
  dependencies: config,
  override_options: ['optimization=1'],
)

lab = declare_dependency(
  dependencies: [api, config, launch],
  link_with: [lab_layout, static_library('lab',
    files(
      'controller_settings.cpp', 'job_settings.cpp', 'lab.cpp', 'lifecycle.cpp', 'namespaces.cpp',
      'state_directory.cpp', 'status.cpp', 'switch_settings.cpp', 'wiring.cpp',
    ),
    dependencies: [api, config, json, launch, threads],
    link_with: lab_layout,
    override_options: ['optimization=0'],
  )],
)
