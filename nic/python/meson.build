python = import('python').find_installation(pure: true)

install_subdir('weir',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', 'torch/__pycache__', 'torch/_startup/__pycache__'],
)

# The wheel holds spare copies for hosts that lack these libraries. Debian has no static archive of
# either that can go into a shared library.
foreach name, library : {'libhwy.so': highway, 'libsodium.so': sodium}
  if library.type_name() == 'pkgconfig'
    file = library.get_variable('libdir') / name
  else
    file = run_command(cpp.cmd_array(), '-print-file-name=' + name, check: true).stdout().strip()
  endif
  if import('fs').is_file(file)
    custom_target(name,
      output: name,
      command: ['cp', '--dereference', file, '@OUTPUT@'],
      install: true,
      install_dir: get_option('libdir'),
      install_tag: 'runtime',
    )
  endif
endforeach
