subdir('jobs')
subdir('config')
subdir('api')
subdir('shell')
