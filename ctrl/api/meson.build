api = declare_dependency(
  dependencies: [http, page],
  link_with: static_library('api', 'reference.cpp', 'tree_json.cpp',
    dependencies: [http, json, page],
    override_options: ['optimization=0'],
  ),
)
