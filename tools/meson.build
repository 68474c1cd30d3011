subdir('bench')
subdir('launch')
subdir('weir')
