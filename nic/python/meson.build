python = import('python').find_installation(pure: true)

install_subdir('weir',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', 'torch/__pycache__'],
)

# A spare, for hosts that lack it. Debian's static archive cannot go into a shared library.
fs = import('fs')
sodium_file = run_command(cpp.cmd_array(), '-print-file-name=libsodium.so', check: true)
sodium_file = sodium_file.stdout().strip()
if sodium.type_name() == 'pkgconfig'
  sodium_file = sodium.get_variable('libdir') / 'libsodium.so'
endif
if fs.is_file(sodium_file)
  custom_target('libsodium.so',
    output: 'libsodium.so',
    command: ['cp', '--dereference', sodium_file, '@OUTPUT@'],
    install: true,
    install_dir: get_option('libdir'),
    install_tag: 'runtime',
  )
endif
