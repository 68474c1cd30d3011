subdir('jobs')
subdir('config')
