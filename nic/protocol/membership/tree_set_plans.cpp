// The forest's work with a controller's plans.
#include <algorithm>

#include "dataplane/base/text.hpp"
#include "nic/protocol/membership/tree_set.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFetchInterval = 20ms;
// How long a plan's trees have to become ready, before those that are will do.
constexpr Duration kAttachPatience = 2s;
// The plan in use may have no tree left, and ranks that have finished will not stay for long.
constexpr Duration kUrgentAttachPatience = 300ms;
constexpr size_t kMaxPlans = 3;
constexpr size_t kMaxPages = 256;

}  // namespace

Time Forest::fetch(Link& link, Time now) {
  if (is_ending_) return kNever;
  const uint32_t offered = controller_->status().plan;
  if (offered > fetching_ && offered <= INT32_MAX) {
    fetching_ = offered;
    is_fetched_ = false;
    pages_.clear();
  }
  if (is_fetched_) return kNever;
  if (now >= fetch_at_) {
    const wire::PlanPage request{.preamble = {.type = wire::Type::kPlanRequest},
                                 .page = static_cast<uint16_t>(pages_.size()),
                                 .nonce = controller_->admit().nonce,
                                 .plan = fetching_};
    link.send_one(controller_->endpoint(), {wire::bytes_of(request), {}});
    fetch_at_ = now + kFetchInterval;
  }
  return fetch_at_;
}

std::optional<wire::Failure> Forest::on_page(const wire::PlanPage& page, Time now) {
  if (is_fetched_ || is_ending_ || page.plan != fetching_ || page.page != pages_.size())
    return std::nullopt;
  pages_.push_back(page);
  fetch_at_ = now;
  if (pages_.size() < std::min<size_t>(page.pages, kMaxPages)) return std::nullopt;

  is_fetched_ = true;
  const auto fetched = wire::from_pages(pages_);
  const auto fits = [&](const wire::RankPlan::Tree& tree) {
    return is_usable(tree.terms, chunk_bytes_, chunk_bytes_) && tree.terms.lanes != 0;
  };
  if (!fetched || !std::ranges::all_of(fetched->trees, fits)) {
    return wire::Failure{
        wire::Cause::kSwitch,
        fmt::format("the controller at {} sent a plan that this library cannot use",
                    to_string(controller_->endpoint()))};
  }
  Plan& plan = plans_[fetching_] = {.parts = fetched->parts, .known_since = now};
  for (const wire::RankPlan::Tree& tree : fetched->trees) {
    const Membership seat(settings_, {tree.parent_address, tree.parent_port}, tree.terms, now);
    plan.trees.emplace_back(seat, label_of(fetching_, plan.trees.size()), tree.share);
  }
  if (plans_.size() > kMaxPlans) retire(plans_.upper_bound(version_), now);
  return std::nullopt;
}

uint32_t Forest::offer(Time now, bool is_failing_over) const {
  if (plans_.empty() || plans_.rbegin()->first == version_) return 0;
  const auto& [version, plan] = *plans_.rbegin();
  const auto ready = static_cast<size_t>(std::ranges::count_if(
      plan.trees, [](const Tree& tree) { return tree.membership.is_ready(); }));
  const bool has_waited =
      now - plan.known_since >= (is_failing_over ? kUrgentAttachPatience : kAttachPatience);
  return ready == plan.trees.size() || (ready != 0 && has_waited) ? version : 0;
}

bool Forest::adopt(uint32_t version, Time now) {
  if (find(version) == nullptr) return false;
  version_ = version;
  while (plans_.begin()->first != version) retire(plans_.begin(), now);
  return true;
}

void Forest::retire(std::map<uint32_t, Plan>::iterator plan, Time now) {
  for (Tree& tree : plan->second.trees) {
    tree.membership.leave(wire::Heartbeat::kLeavesTree, now);
    retired_.push_back(tree.membership);
  }
  plans_.erase(plan);
}

}  // namespace weir::host
