subdir('wire')
if with_switch
  subdir('reduce')
  subdir('aggregate')
endif
