#include "tools/weir/commands/planner_choice.hpp"

#include "ctrl/config/spelling.hpp"
#include "tools/weir/command.hpp"

namespace weir::tools {
namespace {

plan::Objective parse_objective(const std::string& text) {
  if (text == "rate") return plan::Objective::kRate;
  if (text == "traffic") return plan::Objective::kTraffic;
  throw UsageError("--objective is rate or traffic, not " + config::quote(text));
}

plan::Method parse_method(const std::string& text) {
  if (text == "fast") return plan::Method::kFast;
  if (text == "exact") return plan::Method::kExact;
  if (text == "ecmp") return plan::Method::kEcmp;
  throw UsageError("--method is fast, exact or ecmp, not " + config::quote(text));
}

}  // namespace

plan::Options PlannerChoice::options() const {
  plan::Options chosen{.objective = parse_objective(objective),
                       .method = parse_method(method),
                       .seed = static_cast<uint64_t>(seed)};
  if (chosen.method == plan::Method::kEcmp && chosen.objective != plan::Objective::kRate) {
    throw UsageError("--method ecmp needs --objective rate");
  }
  return chosen;
}

}  // namespace weir::tools
