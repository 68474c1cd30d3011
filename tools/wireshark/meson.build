# With the prefix that Wireshark has, this is where it loads Lua plugins from.
install_data('weir.lua', install_dir: get_option('libdir') / 'wireshark/plugins')
