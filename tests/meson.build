gtest = [
  dependency('gtest', main: true, include_type: 'system'),
  dependency('gmock', include_type: 'system'),
]
if cpp.get_id() == 'clang'
  # A precompiled gtest.h has already defined what its pkg-config file defines.
  gtest += declare_dependency(compile_args: '-Wno-macro-redefined')
endif

subdir('dataplane/reduce')
subdir('tools/weir')
subdir('sim')
subdir('ctrl/config')
subdir('tools/launch')
subdir('tools/lab')
subdir('dataplane/wire')
subdir('dataplane/aggregate')
subdir('dataplane/roce')
subdir('dataplane/telemetry')
subdir('ctrl/jobs')
subdir('ctrl/controller')
subdir('nic/protocol')
subdir('nic/host')
subdir('ctrl/http')
subdir('ctrl/shell')
subdir('tools/doctor')
subdir('dataplane/forward')
subdir('ethdev')
subdir('nic/transport')
subdir('ctrl/switch')
subdir('ctrl/plan')
subdir('ctrl/place')
subdir('fuzz')
subdir('races')
