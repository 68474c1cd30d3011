page_files = ''
foreach name : ['index.html', 'page.css', 'page.js', 'dom.js', 'fabric.js', 'panels.js', 'source.js']
  page_files += 'File{"' + name + '", R"file(' + import('fs').read(name) + ')file"},'
endforeach
configure_file(input: 'files.hpp.in', output: 'files.hpp', configuration: {'FILES': page_files})

page = declare_dependency(
  dependencies: http,
  link_with: static_library('page', 'page.cpp',
    dependencies: http,
    override_options: ['optimization=0'],
  ),
)
