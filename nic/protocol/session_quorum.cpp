// A session's work on the calls that may go on without some ranks.
#include <algorithm>
#include <utility>

#include "nic/protocol/session.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortestNap = 1ms;
constexpr Duration kProbeInterval = 25ms;

}  // namespace

// The caller's calls become the backlog's, unless a stand-in has taken their place there.
void Session::serve_caller(Time now) {
  for (; !made_.empty(); made_.pop_front(), ++served_) {
    if (served_ == backlog_.submitted()) {
      add_to_backlog(std::move(made_.front()), now);
    } else if (const auto failure = quorums_.compare(made_.front())) {
      fail(*failure, now);
      return;
    } else if (served_ < backlog_.finished()) {
      quorums_.hand_over(made_.front(), now);
    } else {
      return;
    }
  }
}

void Session::take_roll(Operation& operation, Time now) {
  rolling_ = &operation;
  Operation& roll = quorums_.start_roll(operation, now);
  forest_.current()->trees[balancer_.lead()].enqueue(roll, 0, 1, epoch_, now);
  if (quorums_.needs_everyone(operation)) start(operation, now);
}

void Session::end_roll(Time now) {
  Operation& operation = *std::exchange(rolling_, nullptr);
  quorums_.end_roll(operation);
  rolled_at_ = now;
  if (!quorums_.needs_everyone(operation)) start(operation, now);
}

// The rank fetches the results at once, so that they need not wait in the switch for its caller.
void Session::on_notice(const wire::Header& header, wire::Bytes outcome, Time now) {
  if (!is_open_ || leaving_ || header.call.number != static_cast<uint32_t>(backlog_.submitted())) {
    return;
  }
  if (auto stand_in = quorums_.stand_in(header, outcome, chunk_bytes(), now)) {
    add_to_backlog(std::move(*stand_in), now);
    advance(now);
  }
}

// Between calls. A notice may be lost, so now and then it asks.
Time Session::listen(Link& link, Time now) {
  if (!is_listening() || !is_open_) return kNever;
  std::vector<Channel>& channels = forest_.current()->trees[balancer_.lead()].channels;
  if (now - std::max(probed_at_, progress_at_) >= kProbeInterval && !channels.empty()) {
    channels.front().probe(link);
    probed_at_ = now;
  }
  return now + std::clamp((now - rolled_at_) / 64, kShortestNap, kProbeInterval);
}

Session::Latenesses Session::latenesses() const {
  Latenesses worst{.own = {.rank = settings_.rank}};
  if (!has_joined_) return worst;
  for (const Tree& tree : plan().trees) {
    const wire::Status& status = tree.membership.status();
    if (is_worse(status.own, worst.own)) worst.own = status.own;
    if (is_worse(status.latest, worst.latest)) worst.latest = status.latest;
  }
  return worst;
}

}  // namespace weir::host
