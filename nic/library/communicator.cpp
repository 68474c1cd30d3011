#include "nic/library/communicator.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "dataplane/base/text.hpp"
#include "nic/library/causes.hpp"
#include "nic/library/exit.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

using wire::Cause;

// How often the background looks whether a caller still drives.
constexpr Duration kWatchInterval = std::chrono::milliseconds(50);
// How often it drives calls in flight, when it has no worker for them.
constexpr Duration kTurnInterval = std::chrono::milliseconds(1);
// In bursts. A flood of strangers' packets must not keep a thread from its own work, nor one
// communicator's turn delay the others'.
constexpr int kStepsToCatchUp = 64;
constexpr int kStepsOfATurn = 2;

std::string_view reason_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? kOutOfMemory : error.what();
}

// Cache the process id, since every call checks it and getpid() is a system call.
pid_t own_process() {
  static pid_t process = getpid();
  static const bool follows_forks =
      pthread_atfork(nullptr, nullptr, [] { process = getpid(); }) == 0;
  return follows_forks ? process : getpid();
}

}  // namespace

void Communicator::Ending::set(weir_status how, std::string_view preface, std::string_view text) {
  status = how;
  const size_t used = preface.copy(reason.data(), reason.size() - 1);
  text.copy(&reason[used], reason.size() - 1 - used);
}

Communicator::Communicator(Setup setup, Sponsor* sponsor)
    : process_(own_process()),
      setup_(std::move(setup)),
      listeners_(setup_),
      sponsor_(sponsor),
      driver_(std::make_unique<Driver>(setup_.settings, open_transports(setup_.transport))) {
  transport_name_ = driver_->transport().name();
  if (sponsor_ != nullptr) sponsor_->before_join();
  try {
    Lock lock(mutex_);
    await(lock, [&] { return joined_ || closed_; });
    sponsor_ = nullptr;
    if (setup_.debug) std::fprintf(stderr, "weir: %s\n", driver_->describe().c_str());
    // A failure after the join, however soon, is the first call's to report.
    if (!joined_) throw error();
    chunk_bytes_ = driver_->session().chunk_bytes();
    roster_ = driver_->session().roster();
    join_background();
    lock.unlock();
    leave_at_exit(this);
  } catch (const std::exception& thrown) {
    // The other ranks may have been admitted, and must learn why this one does not go on.
    abort(reason_of(thrown), WEIR_ERR_SYSTEM);
    close();
    throw;
  }
}

void Communicator::join_background() {
  std::shared_ptr<Background> background = Background::share();
  background->add(*this);
  background_ = std::move(background);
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
  if (!is_driven()) leave_to_background();
  return ticket;
}

void Communicator::wait(uint64_t ticket) {
  Lock lock = lock_if_own();
  finish(lock, ticket);
}

bool Communicator::is_done(uint64_t ticket) {
  const Lock lock = lock_if_own();
  return tickets_.is_done(ticket) || has_failed();
}

bool Communicator::poll(uint64_t ticket) {
  Lock lock = lock_if_own();
  const bool had_worker = wants_worker();
  tickets_.on_poll();
  if (is_driven()) {
    if (had_worker && !wants_worker()) notify_driver();
  } else if (tickets_.any_open() && !has_failed()) {
    drive(
        lock, [] { return true; }, 1);
    leave_to_background();
  }
  tickets_.after_poll();
  return tickets_.is_done(ticket) || has_failed();
}

Observations Communicator::observe() {
  Lock lock = lock_if_own();
  Observations seen;
  on_driver(lock, [&] {
    seen = {read_signals(driver_->session()), read_lateness(driver_->session())};
  });
  return seen;
}

void Communicator::watch(Watcher& watcher) {
  const Lock lock = lock_if_own();
  watcher_ = &watcher;
  told_ = {tickets_.finished(), has_failed(), leaving_};
  watcher.on_change(told_);
}

void Communicator::tell_watcher() {
  const Watcher::State state{tickets_.finished(), has_failed(), leaving_};
  if (watcher_ != nullptr && std::exchange(told_, state) != state) watcher_->on_change(state);
}

void Communicator::register_buffer(wire::Bytes buffer) {
  Lock lock = lock_if_own();
  on_driver(lock, [&] {
    if (has_failed()) throw error();
    registrations_.add(buffer, *driver_);
  });
}

void Communicator::deregister_buffer(const std::byte* start) {
  Lock lock = lock_if_own();
  await(lock, [this, last = tickets_.last()] { return tickets_.is_done(last) || has_failed(); });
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

void Communicator::abort(std::string_view reason, weir_status status) {
  Lock lock = lock_if_own();
  if (abort_.status == WEIR_OK) abort_.set(status, {}, reason);
  notify_driver();
  await(lock, [&] { return has_failed() || closed_; });
}

void Communicator::fail(const wire::Failure& failure) {
  Lock lock = lock_if_own();
  on_driver(lock, [&] {
    driver_->session().fail(failure, Clock::now());
    driver_->step();  // The process may be about to exit.
  });
  await(lock, [&] { return has_failed(); });
}

void Communicator::check() {
  const Lock lock = lock_if_own();
  if (has_failed()) throw error();
}

void Communicator::close() {
  if (!driver_) return;
  cancel_leave_at_exit(this);
  Lock lock(mutex_);
  leaving_ = true;
  notify_driver();
  await(lock, [&] { return closed_; });
  ++waiting_callers_;
  callers_.wait(lock, [&] { return !is_driven(); });
  --waiting_callers_;
  lock.unlock();
  if (background_) background_->remove(*this);
  background_.reset();
  driver_.reset();
  listeners_.reset();
}

void Communicator::leave_if_idle(bool waits) {
  // A signal handler may call exit() on a thread that holds the mutex or drives.
  Lock lock(mutex_, std::defer_lock);
  for (const Time end = Clock::now() + kWatchInterval; !lock.try_lock();) {
    if (Clock::now() > end) return;
    std::this_thread::yield();
  }
  if (tickets_.any_open() || has_failed() || driving_thread_ == std::this_thread::get_id()) return;
  if (watcher_ != nullptr && watcher_->has_calls()) return;
  leaving_ = true;
  notify_driver();
  if (!waits) return;
  await(lock, [&] { return closed_; });
  listeners_.reset();
}

uint64_t Communicator::post(const Operation& operation) {
  if (has_failed()) throw error();
  if (leaving_) throw Error(WEIR_ERR_ARGUMENT, "the communicator has left its job");
  return tickets_.issue([&] {
    posted_.push_back(operation);
    notify_driver();
  });
}

void Communicator::notify_driver() {
  has_requests_.store(true, std::memory_order_relaxed);
  if (is_driven()) driver_->wake();
}

void Communicator::finish(Lock& lock, uint64_t ticket) {
  await(lock, [&] { return tickets_.is_done(ticket) || has_failed(); });
  if (!tickets_.is_done(ticket)) throw error();
}

template <typename Condition>
void Communicator::await(Lock& lock, Condition is_met) {
  while (!is_met()) {
    if (is_driven()) {
      ++waiting_callers_;
      callers_.wait(lock);
      --waiting_callers_;
    } else {
      drive(lock, is_met, kStepsToCatchUp);
      leave_to_background();
    }
  }
}

void Communicator::end_job(weir_status status, std::string_view reason) noexcept {
  Session& session = driver_->session();
  if (!session.has_failed()) ended_as_ = status;
  session.abort(reason, Clock::now());
  try {
    driver_->step();  // The process may be about to exit.
  } catch (const std::exception&) {
    session.abort(reason, Clock::now());
  }
  driver_->mark_busy();
}

// Whatever goes wrong in there ends the job, which also takes the callers' buffers from all
// threads.
template <typename Work>
void Communicator::unlocked(Lock& lock, Work work) noexcept {
  lock.unlock();
  try {
    work();
  } catch (const Error& thrown) {
    end_job(thrown.status(), thrown.what());
  } catch (const std::exception& thrown) {
    end_job(WEIR_ERR_SYSTEM, reason_of(thrown));
  }
  lock.lock();
}

// Takes at least one step, and holds the lock whenever it tests the condition.
template <typename Condition>
void Communicator::drive(Lock& lock, Condition is_met, int first_steps) {
  driving_thread_ = std::this_thread::get_id();
  Session& session = driver_->session();
  const auto has_changed = [&] {
    return session.calls_finished() != tickets_.finished() ||
           session.has_failed() != has_failed() || session.has_joined() != joined_ ||
           session.is_closed() != closed_ || session.is_busy() != is_busy_;
  };

  exchange(lock);
  unlocked(lock, [&] { driver_->catch_up(first_steps); });
  exchange(lock);
  while (!is_met()) {
    unlocked(lock, [&] {
      while (!has_changed() && !has_requests_.load(std::memory_order_relaxed)) {
        if (sponsor_ != nullptr && !session.has_failed()) sponsor_->while_joining();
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
    const bool aborts = abort_.status != WEIR_OK;
    const bool leaves = leaving_;
    unlocked(lock, [&] {
      driver_->mark_busy();
      if (aborts && !session.has_failed()) end_job(abort_.status, abort_.reason.data());
      for (const Operation& operation : taken_) {
        if (!session.has_failed()) driver_->submit(operation);
      }
      if (leaves) session.leave();
    });
    taken_.clear();
    if (!tasks_.empty()) run_tasks(lock);
  }
  tickets_.set_finished(session.calls_finished());
  joined_ = session.has_joined();
  closed_ = session.is_closed();
  is_busy_ = session.is_busy();
  is_listening_ = session.is_listening();
  has_lost_switches_.store(joined_ && settings().has_switches() && !session.striper().uses_plan(),
                           std::memory_order_relaxed);
  if (session.has_failed() && !has_failed()) {
    unlocked(lock, [&] { registrations_.take_from_devices(*driver_); });
    record_failure();
  }
  tell_watcher();
  if (waiting_callers_ != 0) callers_.notify_all();
}

void Communicator::record_failure() {
  const Cause cause = driver_->session().failure().cause;
  const std::string& reason = driver_->session().failure().reason;
  if (cause != Cause::kAborted) {
    failure_.set(status_for(cause), {}, reason);
  } else if (ended_as_ == WEIR_ERR_SYSTEM && reason == kOutOfMemory) {
    failure_.set(ended_as_, {}, kAllocationFailed);
  } else {
    failure_.set(ended_as_, "this rank aborted the job: ", reason);
  }
  if (setup_.debug) std::fprintf(stderr, "weir: rank %u: %s\n", rank(), failure_.reason.data());
}

// Only while no thread drives.
Time Communicator::next_turn() const {
  const Duration longest = has_calls() ? kTurnInterval : wire::kHeartbeatInterval;
  if (closed_) return kNever;
  return driver_->is_busy() ? Clock::now() : std::min(driver_->deadline(), Clock::now() + longest);
}

// After a call, the session soon has to release its results. That turn is asked for only now and
// then, so that call after call costs the background nothing.
void Communicator::leave_to_background() {
  if (closed_ || !background_ || (wants_worker() && background_->give_worker(*this))) return;
  const Time due = tickets_.are_polled() ? tickets_.polled_until()
                   : has_calls() || wants_early_turn()
                       ? next_turn()
                       : std::min(driver_->deadline(), driver_->stepped_at() + kWatchInterval);
  if (due < turn_by_) background_->give_turn_by(*this, turn_by_ = due);
}

Time Communicator::take_turn() noexcept {
  Lock lock(mutex_);
  if (closed_) return kNever;
  if (is_driven()) return turn_by_ = Clock::now() + kWatchInterval;
  if (tickets_.are_polled()) return turn_by_ = tickets_.polled_until();
  // Starting a call may take as long as copying its tensor, so leave that to a worker too.
  if (has_calls() && background_->give_worker(*this))
    return turn_by_ = Clock::now() + kWatchInterval;
  drive(
      lock, [] { return true; }, kStepsOfATurn);
  const bool has_worker = has_calls() && background_->give_worker(*this);
  return turn_by_ = has_worker ? Clock::now() + kWatchInterval : next_turn();
}

void Communicator::work() noexcept {
  Lock lock(mutex_);
  if (is_driven() || !wants_worker()) return;
  drive(
      lock, [&] { return !wants_worker(); }, kStepsToCatchUp);
  leave_to_background();
}

}  // namespace weir::host
