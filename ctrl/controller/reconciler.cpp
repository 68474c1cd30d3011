#include "ctrl/controller/reconciler.hpp"

namespace weir::controller {

void Reconciler::recover() {
  jobs_.refresh_fabric(true);
  jobs_.adopt_unknown();
}

void Reconciler::step() {
  jobs_.refresh_fabric(false);
  jobs_.adopt_unknown();  // A switch that was silent at the start may answer now.
  jobs_.update();
  if (!jobs_.find_needy().empty()) {
    jobs_.remove_drained(true);
    jobs_.refresh_fabric(true);
    if (const auto needy = jobs_.find_needy(); !needy.empty()) provisioner_.provide(needy);
  } else if (jobs_.take_due_review()) {
    rebalancer_.review();
  }
  jobs_.refresh_fabric(false);
  jobs_.remove_drained(false);
  for (const auto& [id, job] : jobs_.all()) {
    if (!job.plans.empty()) restore_pins(job.newest(), context_.switches, context_.fabric);
  }
  jobs_.publish();
}

}  // namespace weir::controller
