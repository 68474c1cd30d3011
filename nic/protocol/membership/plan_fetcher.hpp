// Fetches a controller's newest plan, one page at a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "dataplane/wire/weir/plan.hpp"
#include "nic/protocol/membership/membership.hpp"

namespace weir::host {

class PlanFetcher {
 public:
  // The newest version that the controller has offered, and its pages so far.
  uint32_t version() const { return version_; }
  const std::vector<wire::PlanPage>& pages() const { return pages_; }

  // Sends the request that is due, and returns when the next one is.
  Time transmit(Link& link, const Membership& controller, Time now) {
    const uint32_t offered = controller.status().plan;
    if (offered > version_ && offered <= INT32_MAX) {
      version_ = offered;
      is_complete_ = false;
      pages_.clear();
    }
    if (is_complete_) return kNever;
    if (now >= request_at_) {
      const wire::PlanPage request{.preamble = {.type = wire::Type::kPlanRequest},
                                   .page = static_cast<uint16_t>(pages_.size()),
                                   .nonce = controller.admit().nonce,
                                   .plan = version_};
      link.send_one(controller.endpoint(), {wire::bytes_of(request), {}});
      request_at_ = now + kRetryInterval;
    }
    return request_at_;
  }

  // True if this page completes the plan.
  bool on_page(const wire::PlanPage& page, Time now) {
    if (is_complete_ || page.plan != version_ || page.page != pages_.size()) return false;
    pages_.push_back(page);
    request_at_ = now;
    is_complete_ = pages_.size() >= std::min<size_t>(page.pages, kMaxPages);
    return is_complete_;
  }

 private:
  static constexpr Duration kRetryInterval = std::chrono::milliseconds(20);
  static constexpr size_t kMaxPages = 1024;

  uint32_t version_ = 0;
  bool is_complete_ = true;
  std::vector<wire::PlanPage> pages_;
  Time request_at_;
};

}  // namespace weir::host
