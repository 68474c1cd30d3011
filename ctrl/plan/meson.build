cbc = dependency('cbc', include_type: 'system')
tbb = dependency('tbb', include_type: 'system')

# Printing needs no speed, and JSON compiles slowly with it.
plan_print = static_library('plan_print', 'print.cpp',
  dependencies: [config, json],
  override_options: ['optimization=0'],
)

plan = declare_dependency(
  dependencies: config,
  link_with: [static_library('plan',
    files(
      'dpus.cpp', 'model/cuts.cpp', 'model/fair_share.cpp', 'model/hops.cpp', 'model/network.cpp',
      'model/problem.cpp', 'model/tree_editor.cpp', 'plan.cpp', 'planner.cpp', 'rate/bounds.cpp',
      'rate/ecmp.cpp', 'rate/embedding.cpp', 'rate/growth.cpp', 'rate/packing.cpp',
      'rate/pool.cpp', 'rate/pricing.cpp', 'rate/quotas.cpp', 'rate/rates.cpp', 'rate/search.cpp',
      'rate/spread.cpp', 'rate/subgraph.cpp',
      'ring.cpp', 'solve/parallel.cpp', 'solve/program.cpp', 'solve/tree_program.cpp', 'standby.cpp',
      'traffic/annealing.cpp', 'traffic/assignment.cpp',
      'traffic/exact.cpp', 'traffic/parts.cpp', 'traffic/relaxation.cpp', 'traffic/roots.cpp',
      'traffic/rounding.cpp', 'validate.cpp',
    ),
    dependencies: [cbc, config, tbb],
    override_options: ['optimization=2'],
  ), plan_print],
)
