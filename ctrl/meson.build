subdir('jobs')
subdir('config')
subdir('api')
