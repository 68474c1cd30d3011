// A running controller: its socket, its threads and its API.
#pragma once

#include <memory>
#include <string>

#include "ctrl/controller/job_info.hpp"
#include "ctrl/plan/planner.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir::controller {

class Controller {
 public:
  // Returns once the controller has recovered what the switches hold. `options` gives the planners'
  // objective, method and seed. Any thread may log. Throws with the cause.
  Controller(Fabric fabric, const plan::Options& options, const Log& log);
  // Running jobs keep their trees.
  ~Controller();

  // The address for ranks, with the port that the kernel picked if the file gave 0.
  wire::Endpoint endpoint() const;
  std::string describe_management() const;

  // Answers ranks until the descriptor is readable.
  void serve(int stop_descriptor);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace weir::controller
