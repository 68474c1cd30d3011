#include "nic/library/communicator.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "dataplane/base/text.hpp"
#include "nic/library/exit.hpp"
#include "nic/library/thread.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

using wire::Cause;

// How often the progress thread looks whether a caller still drives.
constexpr Duration kWatchInterval = std::chrono::milliseconds(50);

Error to_error(const wire::Failure& failure) {
  switch (failure.cause) {
    case Cause::kRefused:
      return {WEIR_ERR_REFUSED, failure.reason};
    case Cause::kMismatch:
      return {WEIR_ERR_MISMATCH, failure.reason};
    case Cause::kTimeout:
      return {WEIR_ERR_TIMEOUT, failure.reason};
    case Cause::kPeer:
      return {WEIR_ERR_PEER, failure.reason};
    case Cause::kAborted:
      return {WEIR_ERR_ABORTED, "this rank aborted the job: " + failure.reason};
    default:
      return {WEIR_ERR_SWITCH, failure.reason};
  }
}

// Cache the process id, since every call checks it and getpid() is a system call.
pid_t own_process() {
  static pid_t process = getpid();
  static const bool follows_forks =
      pthread_atfork(nullptr, nullptr, [] { process = getpid(); }) == 0;
  return follows_forks ? process : getpid();
}

}  // namespace

Communicator::Communicator(const Setup& setup)
    : process_(own_process()),
      settings_(setup.settings),
      debug_(setup.debug),
      driver_(std::make_unique<Driver>(setup.settings, open_transports(setup.transport))) {
  transport_name_ = driver_->transport().name();
  Lock lock(mutex_);
  drive(lock, [&] { return joined_ || closed_; });
  if (debug_) std::fprintf(stderr, "weir: %s\n", driver_->describe().c_str());
  // A failure after the join, however soon, is the first call's to report.
  if (!joined_) throw to_error(failure_);
  chunk_bytes_ = driver_->session().chunk_bytes();
  thread_ = start_thread("weir-progress", [this] { progress(); });
  leave_at_exit(this);
}

Communicator::~Communicator() { close(); }

bool Communicator::is_inherited() const { return own_process() != process_; }

Communicator::Lock Communicator::lock_if_own() {
  if (is_inherited()) {
    throw Error(WEIR_ERR_ARGUMENT, "the communicator belongs to the process that forked this one");
  }
  return Lock(mutex_);
}

void Communicator::run(const Operation& operation) {
  Lock lock = lock_if_own();
  finish(lock, post(operation));
}

uint64_t Communicator::start(const Operation& operation) {
  const Lock lock = lock_if_own();
  const uint64_t ticket = post(operation);
  if (!is_driven()) background_.notify_one();
  return ticket;
}

void Communicator::wait(uint64_t ticket) {
  Lock lock = lock_if_own();
  finish(lock, ticket);
}

bool Communicator::is_done(uint64_t ticket) {
  const Lock lock = lock_if_own();
  return finished_ >= ticket || has_failed();
}

Observations Communicator::observe() {
  Lock lock = lock_if_own();
  wants_signals_ = true;
  notify_driver();
  await(lock, [&] { return !wants_signals_; });
  return observations_;
}

void Communicator::register_buffer(wire::Bytes buffer) {
  Lock lock = lock_if_own();
  on_driver(lock, [&] {
    if (has_failed()) throw to_error(failure_);
    registrations_.add(buffer, *driver_);
  });
}

void Communicator::deregister_buffer(const std::byte* start) {
  Lock lock = lock_if_own();
  await(lock, [this, last = started_] { return finished_ >= last || has_failed(); });
  on_driver(lock, [&] { registrations_.remove(start, *driver_); });
}

void Communicator::on_driver(Lock& lock, std::function<void()> work) {
  std::future<void> outcome = tasks_.emplace_back(std::move(work)).get_future();
  notify_driver();
  await(lock, [&] { return outcome.wait_for(Duration()) == std::future_status::ready; });
  outcome.get();
}

void Communicator::run_tasks(Lock& lock) {
  auto tasks = std::exchange(tasks_, {});
  lock.unlock();
  for (auto& task : tasks) task();
  lock.lock();
  callers_.notify_all();
}

void Communicator::abort(const std::string& reason) {
  Lock lock = lock_if_own();
  if (abort_.cause == Cause::kNone) abort_ = {Cause::kAborted, reason};
  notify_driver();
  await(lock, [&] { return has_failed() || closed_; });
}

void Communicator::close() {
  if (!thread_.joinable()) return;
  cancel_leave_at_exit(this);
  Lock lock(mutex_);
  leaving_ = true;
  notify_driver();
  await(lock, [&] { return closed_; });
  background_.notify_one();
  lock.unlock();
  thread_.join();
  driver_.reset();
}

void Communicator::leave_if_idle() {
  // A signal handler may call exit() on a thread that holds the mutex or drives.
  Lock lock(mutex_, std::defer_lock);
  for (const Time end = Clock::now() + kWatchInterval; !lock.try_lock();) {
    if (Clock::now() > end) return;
    std::this_thread::yield();
  }
  if (finished_ < started_ || has_failed() || driving_thread_ == std::this_thread::get_id()) return;
  leaving_ = true;
  notify_driver();
  await(lock, [&] { return closed_; });
}

uint64_t Communicator::post(const Operation& operation) {
  if (has_failed()) throw to_error(failure_);
  if (leaving_) throw Error(WEIR_ERR_ARGUMENT, "the communicator has left its job");
  if (started_ - finished_ >= kMaxCallsInFlight) {
    throw Error(
        WEIR_ERR_ARGUMENT,
        fmt::format("{} calls are in flight, which is the most; wait for one", kMaxCallsInFlight));
  }
  posted_.push_back(operation);
  notify_driver();
  return ++started_;
}

void Communicator::notify_driver() {
  has_requests_.store(true, std::memory_order_relaxed);
  if (is_driven()) driver_->wake();
}

void Communicator::finish(Lock& lock, uint64_t ticket) {
  await(lock, [&] { return finished_ >= ticket || has_failed(); });
  if (finished_ < ticket) throw to_error(failure_);
}

template <typename Condition>
void Communicator::await(Lock& lock, Condition is_met) {
  while (!is_met()) {
    if (is_driven()) {
      ++waiting_callers_;
      callers_.wait(lock);
      --waiting_callers_;
    } else {
      drive(lock, is_met);
      if (has_work() || is_listening_) background_.notify_one();
    }
  }
}

// Whatever goes wrong in there ends the job, which also takes the callers' buffers from all
// threads.
template <typename Work>
void Communicator::unlocked(Lock& lock, Work work) noexcept {
  lock.unlock();
  try {
    work();
  } catch (const std::exception& error) {
    driver_->session().fail({Cause::kAborted, error.what()}, Clock::now());
    driver_->mark_busy();
  }
  lock.lock();
}

// Takes at least one step, and holds the lock whenever it tests the condition.
template <typename Condition>
void Communicator::drive(Lock& lock, Condition is_met) {
  driving_thread_ = std::this_thread::get_id();
  Session& session = driver_->session();
  const auto has_changed = [&] {
    return session.calls_finished() != finished_ || session.has_failed() != has_failed() ||
           session.has_joined() != joined_ || session.is_closed() != closed_ ||
           session.is_busy() != is_busy_;
  };

  exchange(lock);
  unlocked(lock, [&] { driver_->catch_up(); });
  exchange(lock);
  while (!is_met()) {
    unlocked(lock, [&] {
      while (!has_changed() && !has_requests_.load(std::memory_order_relaxed)) {
        driver_->idle();
        driver_->step();
      }
    });
    exchange(lock);
  }
  driving_thread_ = {};
  if (waiting_callers_ != 0) callers_.notify_all();
}

// Hands the callers' requests to the session, and the session's state to the callers.
void Communicator::exchange(Lock& lock) {
  Session& session = driver_->session();
  if (has_requests_.exchange(false, std::memory_order_relaxed)) {
    taken_.swap(posted_);
    const wire::Failure abort = abort_;
    const bool leaves = leaving_;
    const bool observes = wants_signals_;
    Observations seen;
    unlocked(lock, [&] {
      driver_->mark_busy();
      if (abort.cause != Cause::kNone && !session.has_failed()) {
        session.fail(abort, Clock::now());
        driver_->step();  // The process may be about to exit.
      }
      for (const Operation& operation : taken_) {
        if (!session.has_failed()) driver_->submit(operation);
      }
      if (leaves) session.leave();
      if (observes) seen = {read_signals(session), read_lateness(session)};
    });
    taken_.clear();
    if (observes) {
      observations_ = std::move(seen);
      wants_signals_ = false;
    }
    if (!tasks_.empty()) run_tasks(lock);
  }
  finished_ = session.calls_finished();
  joined_ = session.has_joined();
  closed_ = session.is_closed();
  is_busy_ = session.is_busy();
  is_listening_ = session.is_listening();
  if (session.has_failed() && !has_failed()) {
    unlocked(lock, [&] { registrations_.take_from_devices(*driver_); });
    failure_ = session.failure();
    if (debug_) std::fprintf(stderr, "weir: rank %u: %s\n", rank(), failure_.reason.c_str());
  }
  if (waiting_callers_ != 0) callers_.notify_all();
}

void Communicator::progress() {
  Lock lock(mutex_);
  while (!closed_) {
    if (is_driven()) {
      background_.wait_for(lock, kWatchInterval);
      continue;
    }
    drive(lock, [&] { return !has_work(); });
    const Time soon = Clock::now() + wire::kHeartbeatInterval;
    if (!closed_) background_.wait_until(lock, std::min(driver_->deadline(), soon));
  }
}

}  // namespace weir::host
