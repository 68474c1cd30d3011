# The planners do the heavy work, and JSON compiles much faster unoptimised.
controller = declare_dependency(
  dependencies: [api, config, jobs, log, plan, socket, threads],
  link_with: static_library('controller',
    files(
      'controller.cpp',
      'deployment.cpp',
      'desk.cpp',
      'desk_joins.cpp',
      'director.cpp',
      'director_plans.cpp',
      'laid_tree.cpp',
      'note.cpp',
      'planning.cpp',
      'remote_switches.cpp',
      'routes.cpp',
      'sizing.cpp',
      'survey.cpp',
    ),
    dependencies: [api, config, jobs, json, log, plan, socket, threads],
    override_options: ['optimization=0'],
  ),
)
