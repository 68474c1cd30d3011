subdir('wire')
if with_switch
  subdir('reduce')
endif
