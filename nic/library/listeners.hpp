// The ports on which a rank's process listens: its aggregator's, and perhaps the rendezvous.
#pragma once

#include <cstdint>
#include <memory>

#include "nic/library/aggregator_thread.hpp"
#include "nic/library/setup.hpp"

namespace weir::host {

// One communicator's. Both functions throw Error.
class Listeners {
 public:
  // Opens what the setup asks for, and fills in its ports and the rank's entry in the roster.
  explicit Listeners(Setup& setup);

  // Opens a rendezvous on a free port, once, for the rest of the process's life.
  static uint16_t open_rendezvous();

 private:
  void host_rendezvous(Setup& setup);
  void open_aggregator(Setup& setup);

  std::shared_ptr<ServedAggregator> rendezvous_;  // The process's communicators share it.
  std::unique_ptr<ServedAggregator> aggregator_;
};

}  // namespace weir::host
