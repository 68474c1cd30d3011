datadir = get_option('datadir')
docdir = datadir / 'doc/weir'
units = ['weir.service', 'weir-agent.service', 'weir-controller.service', 'weir-dpu@.service']

install_data(units, install_dir: 'lib/systemd/system')
install_data('completion.bash', rename: 'weir', install_dir: datadir / 'bash-completion/completions')
install_data('completion.zsh', rename: '_weir', install_dir: datadir / 'zsh/vendor-completions')
install_subdir('../docs', strip_directory: true, install_dir: docdir)
install_subdir('.', strip_directory: true, install_dir: docdir / 'examples',
  exclude_files: ['completion.bash', 'completion.zsh', 'meson.build'] + units)
