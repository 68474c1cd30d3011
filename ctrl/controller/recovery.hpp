// The record that a controller leaves in the `note` of each tree's root, to find after a restart.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ctrl/controller/deployment.hpp"

namespace weir::controller {

std::string write_record(const Deployment& deployment, size_t tree, const Fabric& fabric);

// Returns the plans in the order of their versions. It logs and skips a record that is another
// program's, or that does not fit today's fabric.
std::vector<Deployment> read_records(const std::vector<std::string>& records,
                                     const FabricState& state, const Log& log);

// Finds the roots that this controller has not installed.
class RootScanner {
 public:
  void add_known(uint64_t key) { known_.insert(key); }
  // Returns the records of the roots that are new since the last scan.
  std::vector<std::string> scan(Switches& switches, const FabricState& state, const Log& log);

 private:
  std::set<uint64_t> known_;  // By key.
};

}  // namespace weir::controller
