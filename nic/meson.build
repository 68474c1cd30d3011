public_include = include_directories('include')
