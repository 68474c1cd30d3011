# The planners do the heavy work, and JSON compiles much faster unoptimised.
controller = declare_dependency(
  dependencies: [api, config, jobs, plan, threads],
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
      'rank_socket.cpp',
      'remote_switches.cpp',
      'routes.cpp',
      'sizing.cpp',
      'survey.cpp',
    ),
    dependencies: [api, config, jobs, json, plan, threads],
    override_options: ['optimization=0'],
  ),
)
