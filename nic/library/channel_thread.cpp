#include "nic/library/channel_thread.hpp"

#include <algorithm>
#include <utility>

namespace weir::host {
namespace {

// Runs only feed estimates and the watchdog, so they wake the session only once they pile up.
constexpr size_t kMostQuietRuns = 1024;
// Each report moves cache lines between two threads, so a busy thread saves its runs up this long.
constexpr Duration kQuietInterval = std::chrono::microseconds(100);
constexpr Duration kIdleBeforeEnd = std::chrono::milliseconds(250);
// An idle channel gets only rare notices, so a busy session need not look for them at each step.
constexpr Duration kStandInInterval = std::chrono::milliseconds(1);

}  // namespace

ChannelThread::ChannelThread(std::unique_ptr<Transport> transport, Idler& session)
    : transport_(std::move(transport)), session_(session) {}

ChannelThread::~ChannelThread() {
  std::unique_lock lock(mutex_);
  must_end_ = true;
  lock.unlock();
  idler_.notify();
  if (thread_.joinable()) thread_.join();
}

void ChannelThread::start() {
  const std::lock_guard lock(mutex_);
  start_locked();
}

void ChannelThread::start_locked() {
  if (is_running_) return;
  if (thread_.joinable()) thread_.join();
  worked_at_ = Clock::now();
  thread_ = start_thread("weir-channels", [this] {
    affinity_.apply();
    run();
  });
  is_running_ = true;
}

bool ChannelThread::stop_unless_mail() {
  const std::lock_guard lock(mutex_);
  is_running_ = !orders_.empty() || visitor_ != nullptr;
  return !is_running_;
}

void ChannelThread::stand_in(Time now) {
  if (now < stand_in_at_ || is_running_ || is_broken_) return;
  stand_in_at_ = now + kStandInInterval;
  now_ = now;
  size_t packets = 0;
  exchange(packets);
  publish();
}

void ChannelThread::post(const Order& order) {
  std::unique_lock lock(mutex_);
  if (!is_running_ && order.kind == Order::Kind::kProbe) return group_.execute(order, Clock::now());
  start_locked();
  orders_.push_back(order);
  lock.unlock();
  idler_.notify();
}

void ChannelThread::visit(const std::function<void(ChannelGroup&)>& work) {
  std::unique_lock lock(mutex_);
  if (!is_running_) {
    lock.unlock();
    work(group_);
    return publish();
  }
  visitor_ = &work;
  lock.unlock();
  idler_.notify();
  lock.lock();
  visited_.wait(lock, [&] { return visitor_ == nullptr; });
  if (visitors_failure_) std::rethrow_exception(std::exchange(visitors_failure_, nullptr));
}

void ChannelThread::collect(Report& report) {
  if (!has_report_.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(mutex_);
  report.take(report_);
  has_report_.store(false, std::memory_order_relaxed);
}

void ChannelThread::rethrow_failure() {
  if (has_failure_.load(std::memory_order_relaxed) && has_failure_.exchange(false)) {
    std::rethrow_exception(failure_);
  }
}

// After a failure the thread ends, once it has served the visit that may be waiting.
void ChannelThread::run() {
  for (;;) {
    try {
      now_ = Clock::now();
      if (idler_.take_notification() && !read_mail()) return;
      if ((is_broken_ || !step()) && stop_unless_mail()) return;
    } catch (const std::exception&) {
      if (std::exchange(is_broken_, true)) continue;
      failure_ = std::current_exception();
      has_failure_ = true;
      session_.notify();
      idler_.notify();
    }
  }
}

bool ChannelThread::read_mail() {
  std::unique_lock lock(mutex_);
  if (must_end_) return false;
  taken_.clear();
  taken_.swap(orders_);
  const auto* const visitor = visitor_;
  lock.unlock();

  if (!taken_.empty() && !is_broken_) {
    idler_.on_call(now_);
    for (const Order& order : taken_) group_.execute(order, now_);
  }
  if (visitor == nullptr) return true;
  std::exception_ptr failure;
  try {
    (*visitor)(group_);
    publish();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  lock.lock();
  visitor_ = nullptr;
  visitors_failure_ = failure;
  visited_.notify_one();
  return true;
}

Time ChannelThread::exchange(size_t& packets) {
  packets = receive_from(*transport_);
  idler_.on_packets(packets, now_);
  // Report before sending, so that a finished call does not wait for the next one's packets.
  if (group_.report.is_urgent()) publish();
  return group_.transmit(*transport_, now_);
}

bool ChannelThread::step() {
  size_t packets = 0;
  const Time deadline = exchange(packets);
  if (packets == 0 || group_.report.is_urgent() || now_ - published_at_ >= kQuietInterval)
    publish();
  if (deadline != kNever) worked_at_ = now_;
  if (packets != 0 || idler_.nap(group_.slack())) return true;
  if (idler_.yield(now_, deadline != kNever)) return true;
  if (now_ - worked_at_ >= kIdleBeforeEnd) return false;
  if (transport_->breakdown()) {
    // The session's own transport reports it. Until then this one has nothing to wait for.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  } else {
    idler_.sleep(std::min(deadline, worked_at_ + kIdleBeforeEnd), now_);
  }
  return true;
}

void ChannelThread::publish() {
  // After a failure, part of the report may have been published already.
  if (group_.report.is_empty() || is_broken_) return;
  published_at_ = now_;
  const bool is_urgent = group_.report.is_urgent();
  std::unique_lock lock(mutex_);
  report_.take(group_.report);
  has_report_.store(true, std::memory_order_release);
  const bool is_long = report_.runs.size() > kMostQuietRuns;
  lock.unlock();
  if (is_urgent || is_long) session_.notify();
}

}  // namespace weir::host
