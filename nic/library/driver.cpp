#include "nic/library/driver.hpp"

#include <sched.h>

#include <utility>

#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "nic/transport/open.hpp"

namespace weir::host {
namespace {

constexpr Duration kLongestSleep = std::chrono::seconds(1);
// A yield that takes this long has lost a whole time slice to a thread that computes. A sleeper
// would have been woken at once, so for a while the driver sleeps.
constexpr Duration kTimeSlice = std::chrono::milliseconds(2);
// In a long call a wake-up costs little, while a thread that yields still takes its fair share of
// the processor from one that has work, such as the switch's.
constexpr Duration kLongCallSlice = std::chrono::microseconds(50);
constexpr size_t kPacketsOfALongCall = 128;
constexpr int kSleepsPerSlice = 32;
constexpr Duration kLongestContention = std::chrono::milliseconds(50);
// In bursts. A flood of strangers' packets must not keep a thread from its own work.
constexpr int kMaxCatchUp = 64;

Settings fitted(Settings settings, Transport& transport) {
  settings.connector = transport.connector();
  for (TreeSettings& tree : settings.trees) {
    const Transport::Limits limits = transport.limits(tree.endpoint);
    tree.nonce = random_secret();
    tree.max_chunk_bytes = wire::chunk_bytes_for_mtu(limits.mtu);
    tree.max_in_flight = limits.receive_packets;
  }
  return settings;
}

}  // namespace

Driver::Driver(const Setup& setup)
    : transport_(open_transport(setup.transport, passed_over_)),
      now_(Clock::now()),
      session_(fitted(setup.settings, *transport_), now_) {}

void Driver::submit(const Operation& operation) {
  busy_at_ = Clock::now();
  packets_since_submit_ = 0;
  session_.submit(operation, busy_at_);
}

void Driver::step() {
  const Time last_step = std::exchange(now_, Clock::now());
  const size_t packets = transport_->receive(*this);
  packets_since_submit_ += packets;
  is_busy_ = packets != 0;
  if (is_busy_) busy_at_ = now_;
  if (!is_busy_ && now_ - last_step > wire::kJoinInterval) check_transport();
  deadline_ = session_.transmit(*transport_, now_);
}

void Driver::catch_up() {
  for (int bursts = 0; bursts < kMaxCatchUp; ++bursts) {
    step();
    if (!is_busy_) return;
  }
}

void Driver::idle() {
  if (is_busy_) return;
  if (now_ - busy_at_ < transport_->spin() && now_ >= contended_until_) {
    sched_yield();
    const Time back = Clock::now();
    const Duration away = back - now_;
    if (away > (packets_since_submit_ < kPacketsOfALongCall ? kTimeSlice : kLongCallSlice)) {
      contended_until_ = back + std::min(kSleepsPerSlice * away, kLongestContention);
    }
  } else if (deadline_ > now_) {
    check_transport();
    if (!is_broken_) transport_->sleep(std::min(deadline_ - now_, kLongestSleep));
  }
}

void Driver::check_transport() {
  const auto reason = transport_->breakdown();
  if (!reason) return;
  // Read what the switch sent before it hung up, since that may give the true cause.
  while (transport_->receive(*this) != 0) {
  }
  is_broken_ = true;
  session_.abandon({wire::Cause::kSwitch, *reason}, now_);
}

std::string Driver::describe() const {
  const Settings& settings = session_.settings();
  std::string text =
      fmt::format("rank {} of {} in job '{}': transport {}, {}", settings.rank, settings.world,
                  settings.job, transport_->name(), transport_->describe());
  if (!passed_over_.empty()) text += fmt::format("; not dpdk, because {}", passed_over_);
  if (!session_.has_joined()) return text;
  text += fmt::format("; {}-byte chunks", session_.chunk_bytes());
  for (size_t tree = 0; tree < session_.plan().trees.size(); ++tree) {
    const Membership& membership = session_.plan().trees[tree].membership;
    const wire::TreeParams& params = membership.admit().params;
    text += fmt::format("; tree {} at {}, {}{}, window {}", tree, to_string(membership.endpoint()),
                        params.lanes, params.lanes == 1 ? " lane" : " lanes", params.window);
  }
  return text;
}

}  // namespace weir::host
