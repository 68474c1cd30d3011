#include "tests/sim/thread.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

namespace weir::sim {
namespace {

constexpr size_t kPacketsKeptWhileStopped = 64;

}  // namespace

Thread::Thread(Network& network, ThreadModel model, Random random,
               const std::function<bool(const Datagram&)>& blocks)
    : network_(network),
      model_(model),
      random_(random),
      blocks_(blocks),
      endpoint_(bind(address_of(model.host))) {}

wire::Endpoint Thread::bind(wire::Ipv4 address) {
  return network_.bind_any(address, [this](Datagram&& got) { receive(std::move(got)); });
}

void Thread::resume() {
  is_stopped_ = false;
  wake_by(now());
  // A real process may look at its clock before or after it looks at its socket.
  if (!has_ended_ && random_.chance(0.5)) run();
}

void Thread::end(bool is_refused) {
  has_ended_ = true;
  network_.close(endpoint_, is_refused);
}

void Thread::remap(wire::Ipv4 address, bool old_one_refuses) {
  const wire::Endpoint old = endpoint_;
  network_.close(old, old_one_refuses);
  endpoint_ = bind(address);
  network_.add_to_process(endpoint_, network_.process_of(old));
}

size_t Thread::send(const wire::Endpoint& to, std::span<const host::Packet> packets) {
  const Heap::Use simulators(nullptr);
  const sim::Link& link = network_.first_link(model_.host, node_of(to.address));
  size_t taken = 0;
  for (; taken < packets.size(); ++taken) {
    const uint64_t backlog = link.backlog_bytes(now());
    if (backlog > model_.transmit_queue_bytes) {
      wake_by(now() + link.time_to_send(backlog - model_.transmit_queue_bytes / 2) + Duration(1));
      break;
    }
    Datagram datagram = make_datagram(endpoint_, to, packets[taken].head, packets[taken].body);
    if (!blocks_ || !blocks_(datagram)) network_.send(std::move(datagram));
  }
  return taken;
}

void Thread::receive(Datagram&& datagram) {
  if (has_ended_ || (is_stopped_ && unread_.size() >= kPacketsKeptWhileStopped)) return;
  unread_.push_back(std::move(datagram));
  wake_soon();
}

void Thread::read() {
  burst_.clear();
  for (const Datagram& each : unread_) burst_.push_back({each.bytes, {}, each.marked});
  if (!burst_.empty()) on_burst(burst_);
  unread_.clear();
}

void Thread::wake_by(Time time) {
  wake_at_ = std::min(wake_at_, std::max(time, now()));
  set_alarm();
}

// Most deadlines move on before they are due, so an earlier alarm stands in for a later one.
void Thread::set_alarm() {
  if (wake_at_ >= (alarms_.empty() ? kNever : alarms_.back())) return;
  alarms_.push_back(wake_at_);
  network_.scheduler().at(wake_at_, [this] { on_alarm(); });
}

void Thread::on_alarm() {
  alarms_.pop_back();
  if (wake_at_ > now()) return set_alarm();
  wake_at_ = kNever;
  if (is_stopped_ || has_ended_) return;
  read();
  run();
}

void GroupThread::post(const host::Order& order) {
  orders_.push_back(order);
  const Heap::Use simulators(nullptr);
  wake_soon();
}

void GroupThread::visit(const std::function<void(host::ChannelGroup&)>& work) {
  {
    const Heap::Use simulators(nullptr);
    take_orders();
  }
  work(group_);
}

void GroupThread::attempt(const std::function<void()>& work) {
  try {
    const Heap::Use own(&heap_);
    if (!is_broken_) work();
  } catch (const std::bad_alloc&) {
    is_broken_ = true;
    session_.wake_soon();
  }
}

void GroupThread::take_orders() {
  attempt([&] {
    for (const host::Order& order : orders_) group_.execute(order, now());
  });
  orders_.clear();
}

void GroupThread::run() {
  take_orders();
  Time deadline = kNever;
  attempt([&] { deadline = group_.transmit(*this, now()); });
  ASSERT_GT(deadline, now()) << "a thread would spin";
  wake_by(deadline);
  if (group_.report.is_urgent()) session_.wake_soon();
}

}  // namespace weir::sim
