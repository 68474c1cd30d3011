subdir('bench')
subdir('launch')
subdir('lab')
subdir('collect')
subdir('doctor')

cli11 = dependency('CLI11', include_type: 'system')

# Parsing arguments needs no speed, and CLI11 compiles three times as fast unoptimised.
command = declare_dependency(
  include_directories: root_include,
  link_with: static_library('command',
    files(
      'command.cpp',
      'usage/completion.cpp',
      'usage/help.cpp',
      'usage/manual.cpp',
      'usage/outline.cpp',
    ),
    include_directories: root_include,
    dependencies: [cli11, config],
    override_options: ['optimization=0'],
  ),
)

command_dependencies = [bench, collect, command, controller, doctor, dpu, lab, launch, place, shell,
  spdlog, switch_api]

commands = static_library('commands',
  files(
    'commands/agent.cpp', 'commands/bench.cpp', 'commands/bench_nccl.cpp', 'commands/bench_steps.cpp',
    'commands/cli.cpp', 'commands/collect.cpp', 'commands/controller.cpp', 'commands/doctor.cpp', 'commands/dpu.cpp',
    'commands/lab.cpp', 'commands/place.cpp', 'commands/plan.cpp', 'commands/planner_choice.cpp',
    'commands/run.cpp', 'commands/service.cpp', 'commands/submit.cpp', 'commands/switch.cpp',
    'commands/testpmd_start.cpp',
    'bench/report.cpp',  # Its JSON would be slow to compile with the optimised benchmarks.
  ),
  dependencies: command_dependencies,
  override_options: ['optimization=0'],
)

# The linker keeps the first copy of each inline function, so the optimised libraries go first.
optimised = []
foreach library : [pipeline, aggregate, forward, roce, telemetry, socket, wire, bench, plan]
  optimised += library.as_link_whole().partial_dependency(link_args: true, links: true)
endforeach

weir = executable('weir', 'main.cpp',
  link_whole: place_core,
  link_with: commands,
  dependencies: [optimised, command_dependencies],
  install: true,
)

if meson.can_run_host_binaries()
  custom_target('manual', output: 'weir.1', command: [weir, '--manual'], capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
endif
