subdir('weir')
