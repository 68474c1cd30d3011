public_include = include_directories('include')
subdir('protocol')
