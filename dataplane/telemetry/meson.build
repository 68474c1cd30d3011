telemetry = declare_dependency(
  dependencies: wire,
  link_with: static_library('telemetry', files('in_band.cpp', 'watchlist.cpp'), dependencies: wire),
)
