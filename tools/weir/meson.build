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

weir_sources = files(
  'bench.cpp',
    'bench_steps.cpp', 'cli.cpp', 'doctor.cpp', 'lab.cpp', 'main.cpp', 'run.cpp', 'switch.cpp',
)
weir_sources += files('dpu.cpp')
weir_dependencies = [bench, command, config, doctor, dpu, lab, launch, shell, spdlog, switch, switch_api]

weir_sources += files('controller.cpp', 'plan.cpp', 'planner_choice.cpp', 'service.cpp')
weir_dependencies += [controller, plan]

weir_sources += files('agent.cpp', 'place.cpp', 'submit.cpp')
weir_dependencies += place

weir_sources += files('collect.cpp')
weir_dependencies += collect

weir = executable('weir', weir_sources, dependencies: weir_dependencies, install: true)

if meson.can_run_host_binaries()
  custom_target('manual', output: 'weir.1', command: [weir, '--manual'], capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
endif
