subdir('bench')
subdir('launch')
subdir('lab')
subdir('weir')
