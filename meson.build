project('weir', 'c', 'cpp',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  # Parsing headers is most of the build's time, so each library compiles as one or two units.
  default_options: ['cpp_std=c++20', 'c_std=c11', 'buildtype=release', 'warning_level=2',
    'unity=on', 'unity_size=32'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-DWEIR_VERSION="@0@"'.format(meson.project_version()),
  language: ['c', 'cpp'])
add_project_arguments(
  cpp.get_supported_arguments('-Wshadow', '-Wno-volatile', '-Wno-deprecated-volatile',
    '-Wno-missing-field-initializers', '-fvisibility=hidden', '-fvisibility-inlines-hidden'),
  language: 'cpp')

# Compilers for other processors fuse a multiply and an add, which rounds differently than on x86.
if host_machine.cpu_family() != 'x86_64'
  add_project_arguments('-ffp-contract=off', language: ['c', 'cpp'])
endif

with_fuzzers = cpp.get_id() == 'clang' and get_option('b_sanitize').startswith('address')
if cpp.get_id() == 'clang' and get_option('b_sanitize') != 'none' and get_option('tests')
  subdir('tools/scripts/sanitize')
endif

# Headers are included by their path from the top of the tree.
root_include = include_directories('.')
with_switch = get_option('switch')

# What libweir needs. pip users meet these errors, so each names the package to install.
fmt = dependency('fmt', version: '>= 8', include_type: 'system', required: false)
highway = dependency('libhwy', version: '>= 1.0.3', include_type: 'system', required: false)
sodium = dependency('libsodium', required: false)
if not sodium.found()
  sodium = cpp.find_library('sodium', has_headers: 'sodium.h', required: false)
endif
foreach needed : [
  [fmt, '{fmt} 8 or later', 'libfmt-dev', 'fmt-devel', 'fmt'],
  [highway, 'Highway 1.0.3 or later', 'libhwy-dev', 'highway-devel', 'libhwy'],
  [sodium, 'libsodium', 'libsodium-dev', 'libsodium-devel', 'libsodium'],
]
  if not needed[0].found()
    error('The headers of @0@ are missing. Install @1@ (Debian, Ubuntu), @2@ (Fedora, RHEL)'.format(
      needed[1], needed[2], needed[3]), 'or', needed[4],
      '(conda), or use a wheel of Weir that was built elsewhere.')
  endif
endforeach
if get_option('wheel')
  # A wheel runs on hosts that lack the library.
  fmt = declare_dependency(compile_args: '-DFMT_HEADER_ONLY',
    dependencies: fmt.partial_dependency(compile_args: true, includes: true))
endif
threads = dependency('threads')
dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system',
  required: with_switch ? true : get_option('dpdk_transport'))
if with_switch
  spdlog = dependency('spdlog', include_type: 'system')
  json = dependency('nlohmann_json', include_type: 'system')
endif

subdir('dataplane')
# Ranks run a switch's job logic too.
subdir('ctrl/jobs')
subdir('nic')
if with_switch
  subdir('ctrl')
  subdir('tools')
  subdir('conf')
  subdir('tests/benchmarks')
  if get_option('tests')
    subdir('tests')
  endif
  subdir('tests/nccl')
endif
