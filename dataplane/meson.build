subdir('wire')
if with_switch
  subdir('reduce')
  subdir('aggregate')
  subdir('roce')
  subdir('forward')
  subdir('telemetry')
  subdir('pipeline')
endif
