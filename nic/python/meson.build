python = import('python').find_installation(pure: true)

install_subdir('weir',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', 'torch/__pycache__', 'torch/_startup/__pycache__'],
)

# The wheel holds spare copies for hosts that lack these libraries. Debian has no static archive of
# either that can go into a shared library.
bundled = []
foreach name, library : {'libhwy.so': highway, 'libsodium.so': sodium}
  if library.type_name() == 'pkgconfig'
    file = library.get_variable('libdir') / name
  else
    file = run_command(cpp.cmd_array(), '-print-file-name=' + name, check: true).stdout().strip()
  endif
  if import('fs').is_file(file)
    bundled += name
    custom_target(name,
      output: name,
      command: ['cp', '--dereference', file, '@OUTPUT@'],
      install: true,
      install_dir: get_option('libdir'),
      install_tag: 'runtime',
    )
  endif
endforeach

# NCCL loads its plugin with no help from Python, and a wheel cannot hold the links by which the
# loader knows libraries. So the plugin asks for the wheel's files by name, libweir's needs first.
# Linking it to empty libraries with those sonames does that.
stubs = []
foreach name : bundled + ['libweir.so.' + meson.project_version()]
  stub = meson.current_build_dir() / 'stub-' + name
  run_command(cpp.cmd_array(), '-shared', '-x', 'c++', '/dev/null', '-Wl,-soname,' + name,
    '-o', stub, check: true)
  stubs += stub
endforeach
plugin_links = declare_dependency(
  link_args: ['-Wl,--push-state,--no-as-needed,' + ','.join(stubs) + ',--pop-state',
    '-Wl,-rpath,$ORIGIN'])
