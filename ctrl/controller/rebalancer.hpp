// Plans all healthy jobs afresh, and moves them to the new trees if they gain enough, in rate or
// in the switches that they can do without.
#pragma once

#include "ctrl/controller/provisioner.hpp"

namespace weir::controller {

class Rebalancer {
 public:
  Rebalancer(Context& context, ManagedJobs& jobs, Provisioner& provisioner)
      : context_(context), jobs_(jobs), provisioner_(provisioner) {}

  void review();

 private:
  void rate_and_move(const ManagedJobs::Selection& jobs, const FabricState& state,
                     const plan::Options& options);
  void protect(const ManagedJobs::Selection& jobs, const std::vector<bool>& exposed,
               const FabricState& state, const plan::Options& options);

  Context& context_;
  ManagedJobs& jobs_;
  Provisioner& provisioner_;
  Time next_move_at_;
};

}  // namespace weir::controller
