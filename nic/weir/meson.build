# This folder gives the modules the place beside libweir that they have when installed.
transport_modules = {}
foreach name, parts : modules
  module = shared_module('weir-' + name, parts[0],
    name_prefix: '',
    include_directories: public_include,
    dependencies: [socket, parts[1], threads],
    link_args: export_arguments,
    link_depends: exports,
    install: true,
    install_tag: 'runtime',
    install_dir: get_option('libdir') / 'weir',
  )
  transport_modules += {name: module}
endforeach
