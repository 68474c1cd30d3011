// The threads that run the dataplane's cores.
#pragma once

#include <span>
#include <thread>
#include <vector>

#include "ctrl/switch/daemon/threads.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/worker/worker.hpp"

namespace weir::control {

class Workers {
 public:
  // Pins core n to cpus[n], unless `cpus` is empty.
  Workers(pipeline::Dataplane& dataplane, std::span<const uint32_t> cpus) : Workers(dataplane) {
    for (uint16_t core = 0; core < dataplane.settings.cores; ++core) {
      threads_.push_back(start_dpdk_thread(
          fmt::format("weir-core-{}", core), cpus.empty() ? cpus : cpus.subspan(core, 1),
          [&dataplane, core] { pipeline::Worker(dataplane, core).run(); }));
    }
  }
  ~Workers() {
    dataplane_.is_stopping = true;
    dataplane_.wake_cores();
  }

 private:
  // Delegating to this constructor makes the destructor run if a later thread fails to start.
  explicit Workers(pipeline::Dataplane& dataplane) : dataplane_(dataplane) {}

  pipeline::Dataplane& dataplane_;
  std::vector<std::jthread> threads_;
};

}  // namespace weir::control
