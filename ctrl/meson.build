subdir('jobs')
