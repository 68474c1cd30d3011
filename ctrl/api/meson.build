api = declare_dependency(
  dependencies: [http, page],
  link_with: static_library('api',
    files(
      'tree_json.cpp', 'values.cpp',
    ),
    dependencies: [http, json, page],
    override_options: ['optimization=0'],
  ),
)
