#include "nic/library/driver.hpp"

#include <utility>

#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"

namespace weir::host {

Driver::Driver(Settings settings, Transports transports)
    : passed_over_(std::move(transports.passed_over)),
      transport_(std::move(transports.by_thread.front())),
      now_(Clock::now()),
      session_(start_threads(std::move(settings), transports), now_) {}

// The threads end first, since their channels may still point into the session.
Driver::~Driver() { threads_.clear(); }

Settings Driver::start_threads(Settings settings, Transports& transports) {
  const auto fill = [](TreeSettings& tree, const Transport::Limits& limits) {
    tree.nonce = random_secret();
    tree.max_chunk_bytes = wire::chunk_bytes_for_mtu(limits.mtu);
    tree.max_in_flight = limits.receive_packets;
    tree.may_fill_path = limits.may_fill_path;
    tree.max_in_lane = limits.lane_packets;
    tree.train_bytes = limits.train_bytes;
  };
  for (TreeSettings& tree : settings.trees) fill(tree, transport_->limits(tree.endpoint));
  if (auto& ranks = settings.rank_trees) {
    fill(ranks->each, transport_->limits_to_ranks());
    // Kernel sockets could not keep up with a device, and a job of one rank is a test of its
    // switch.
    const bool is_udp = std::string_view(transport_->name()) == "udp";
    ranks->own.prefers_switches =
        settings.has_switches() &&
        (!is_udp || settings.balance == Balance::kStatic || settings.world == 1);
  }
  for (auto& transport : std::span(transports.by_thread).subspan(1)) {
    settings.remote_groups.push_back(&threads_.emplace_back(std::move(transport), idler_));
  }
  if (transport_->connector() != nullptr) settings.connector = &connector_;
  return settings;
}

void Driver::submit(const Operation& operation) {
  const Time now = Clock::now();
  idler_.on_call(now);
  session_.submit(operation, now);
}

void Driver::for_each_transport(const std::function<void(Transport&)>& work) {
  work(*transport_);
  for (ChannelThread& thread : threads_) {
    thread.visit([&](ChannelGroup& /*group*/) { work(thread.transport()); });
  }
}

void Driver::register_buffer(wire::Bytes buffer) {
  try {
    for_each_transport([&](Transport& transport) { transport.register_buffer(buffer); });
  } catch (const std::exception&) {
    deregister_buffer(buffer);
    throw;
  }
}

void Driver::deregister_buffer(wire::Bytes buffer) {
  for_each_transport([&](Transport& transport) { transport.deregister_buffer(buffer); });
}

void Driver::step() {
  now_ = Clock::now();
  if (idler_.take_notification()) {
    for (ChannelThread& thread : threads_) thread.rethrow_failure();
  }
  for (ChannelThread& thread : threads_) thread.stand_in(now_);
  const size_t packets = receive_from(*transport_);
  idler_.on_packets(packets, now_);
  is_busy_ = packets != 0;
  if (!is_busy_ && now_ - checked_at_ > wire::kJoinInterval) check_transport();
  deadline_ = session_.transmit(*transport_, now_);
}

void Driver::catch_up(int steps) {
  for (; steps != 0; --steps) {
    step();
    if (!is_busy_) return;
  }
}

void Driver::idle() {
  if (is_busy_ || idler_.nap(session_.slack())) return;
  if (idler_.yield(now_, session_.is_busy()) || deadline_ <= now_) return;
  check_transport();
  if (!session_.is_closed()) idler_.sleep(deadline_, now_);
}

void Driver::check_transport() {
  checked_at_ = now_;
  const auto reason = transport_->breakdown();
  if (std::exchange(is_broken_, reason.has_value()) && !session_.has_failed()) return;
  if (!reason) return;
  // Read what the switch sent before it hung up, since that may give the true cause.
  while (receive_from(*transport_) != 0) {
  }
  session_.lose_switches({wire::Cause::kSwitch, *reason}, now_);
  deadline_ = now_;
}

std::string Driver::describe() const {
  const Settings& settings = session_.settings();
  std::string text =
      fmt::format("rank {} of {} in job '{}': transport {}, {}", settings.rank, settings.world,
                  settings.job, transport_->name(), transport_->describe());
  if (!threads_.empty()) text += fmt::format(", {} threads", threads_.size() + 1);
  if (!passed_over_.empty()) text += fmt::format("; not dpdk, because {}", passed_over_);
  if (!session_.has_joined()) return text;
  text += fmt::format("; {}-byte chunks", session_.chunk_bytes());
  size_t index = 0;
  session_.trees().for_each_current([&](const Tree& tree) {
    const Membership& membership = tree.membership;
    text += fmt::format("; tree {} ", index++);
    if (!membership.is_member()) {
      text += "is not in use, because " + tree.loss().value_or(membership.absence()).reason;
      return;
    }
    const wire::TreeParams& params = membership.admit().params;
    if (tree.is_rank_tree()) text += fmt::format("in rank {} ", membership.root_rank());
    text += fmt::format("at {}, {}{}, window {}", to_string(membership.endpoint()), params.lanes,
                        params.lanes == 1 ? " lane" : " lanes", params.window);
  });
  return text;
}

}  // namespace weir::host
