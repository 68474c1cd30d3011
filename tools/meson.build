subdir('launch')
subdir('weir')
