#include "nic/host/staged_communicator.hpp"

#include "nic/host/signals.hpp"

namespace weir::host::shm {
namespace {

// How often the background drives calls in flight when it has no worker for them, and how far.
constexpr Duration kStageTurnInterval = std::chrono::milliseconds(1);
constexpr int kStageStepsOfATurn = 16;

}  // namespace

StagedCommunicator::StagedCommunicator(Parts& parts)
    : driver_(parts),
      beat_interval_(Diagnosis::beat_interval(driver_.job().settings().timeout)),
      stages_large_calls_(driver_.job().settings().quorum.ranks == 0),
      reading_(driver_.router().meter().reading()) {
  try {
    std::shared_ptr<Background> background = Background::share();
    const Lock lock(mutex_);
    background->add(*this);
    background_ = std::move(background);
  } catch (const std::bad_alloc&) {
    // Otherwise the driver would leave the job as if all were well.
    job().abort(kOutOfMemory, WEIR_ERR_SYSTEM);
    throw;
  }
}

StagedCommunicator::Lock StagedCommunicator::lock_if_own() {
  if (job().is_inherited()) job().check();
  return Lock(mutex_);
}

void StagedCommunicator::run(const Operation& operation) {
  Lock lock = lock_if_own();
  if (driver_.has_failed()) await(lock, UINT64_MAX);
  finish(lock, post(operation));
}

uint64_t StagedCommunicator::start(const Operation& operation) {
  Lock lock = lock_if_own();
  if (driver_.has_failed()) await(lock, UINT64_MAX);
  const uint64_t ticket = post(operation);
  if (!is_driven_) leave_to_background();
  return ticket;
}

void StagedCommunicator::wait(uint64_t ticket) {
  Lock lock = lock_if_own();
  finish(lock, ticket);
}

bool StagedCommunicator::is_done(uint64_t ticket) {
  const Lock lock = lock_if_own();
  return tickets_.is_done(ticket) || has_failed_;
}

bool StagedCommunicator::poll(uint64_t ticket) {
  Lock lock = lock_if_own();
  const bool had_worker = wants_worker();
  tickets_.on_poll();
  if (is_driven_) {
    if (had_worker && !wants_worker()) notify_driver();
  } else if (has_calls()) {
    drive(lock, Role::kTurn);
    leave_to_background();
  }
  tickets_.after_poll();
  return tickets_.is_done(ticket) || has_failed_;
}

Observations StagedCommunicator::observe() {
  Observations of_job = job().observe();
  const bool is_single = driver_.hosts().is_single();
  auto of_first_ranks = is_single ? std::nullopt : driver_.observe_first_ranks();
  const Lock lock(mutex_);
  if (is_single) return on_one_host(std::move(of_job), reading_, stages_large_calls_);
  if (of_first_ranks) first_ranks_ = std::move(*of_first_ranks);
  return on_several_hosts(std::move(of_job), first_ranks_, stages_large_calls_);
}

void StagedCommunicator::deregister_buffer(const std::byte* start) {
  Lock lock = lock_if_own();
  await(lock, tickets_.last());
  lock.unlock();
  job().deregister_buffer(start);
}

void StagedCommunicator::abort(std::string_view reason, weir_status status) {
  job().abort(reason, status);
  Lock lock(mutex_);
  await(lock, driver_.has_failed() ? UINT64_MAX : tickets_.last());
}

void StagedCommunicator::close() {
  Lock lock(mutex_);
  if (!background_) return;
  await(lock, driver_.has_failed() ? UINT64_MAX : tickets_.last());
  const std::shared_ptr<Background> background = std::move(background_);
  callers_.wait(lock, [&] { return !is_driven_; });
  lock.unlock();
  background->remove(*this);
  driver_.close();
}

uint64_t StagedCommunicator::post(const Operation& operation) {
  if (has_failed_) throw_failure();
  return tickets_.issue([&] {
    posted_.push_back({operation, Clock::now()});
    driver_.set_has_calls(true);
    notify_driver();
  });
}

void StagedCommunicator::notify_driver() {
  has_requests_.store(true, std::memory_order_relaxed);
  if (is_driven_) driver_.wake();
}

void StagedCommunicator::finish(Lock& lock, uint64_t ticket) {
  await(lock, ticket);
  if (!tickets_.is_done(ticket)) throw_failure();
}

void StagedCommunicator::throw_failure() const {
  if (!failure_) throw std::bad_alloc();
  throw Error(failure_->status(), failure_->what());
}

void StagedCommunicator::await(Lock& lock, uint64_t ticket) {
  bool has_driven = false;
  while (!tickets_.is_done(ticket) && !has_failed_) {
    if (is_driven_) {
      callers_.wait(lock);
    } else {
      drive(lock, Role::kCaller);
      has_driven = true;
    }
  }
  if (has_driven && !is_driven_) leave_to_background();
}

// Hands the new calls to the router, and steps until the callers have news for it or it for them.
void StagedCommunicator::drive(Lock& lock, Role role) noexcept {
  is_driven_ = true;
  has_requests_.store(false, std::memory_order_relaxed);
  taken_.swap(posted_);
  lock.unlock();
  bool has_thrown = true;
  try {
    take_steps(role);
    has_thrown = false;
  } catch (const Error& thrown) {
    job().abort(thrown.what(), thrown.status());
  } catch (const std::bad_alloc&) {
    job().abort(kOutOfMemory, WEIR_ERR_SYSTEM);
  } catch (const std::exception& thrown) {
    job().abort(thrown.what(), WEIR_ERR_SYSTEM);
  }
  taken_.clear();
  std::optional<Error> failure;
  const bool has_failed = driver_.has_failed() || has_thrown;
  if (has_failed) {
    driver_.stop();
    failure = find_failure();
  }
  lock.lock();

  const Router& router = driver_.router();
  tickets_.set_finished(router.finished());
  has_failed_ = has_failed;
  driver_.set_has_calls(has_calls());
  failure_ = std::move(failure);
  stages_large_calls_ = router.was_staged().value_or(stages_large_calls_);
  reading_ = router.meter().reading();
  is_driven_ = false;
  callers_.notify_all();
}

void StagedCommunicator::take_steps(Role role) {
  const Router& router = driver_.router();
  for (const auto& [operation, at] : taken_) driver_.submit(operation, at);
  if (role == Role::kTurn) {
    for (int step = 0; step < kStageStepsOfATurn && !driver_.has_failed(); ++step) {
      if (!driver_.step(false)) return driver_.check();
    }
    return;
  }
  while (router.finished() == tickets_.finished() && !driver_.has_failed() &&
         !has_requests_.load(std::memory_order_relaxed)) {
    if (!driver_.step(role == Role::kCaller)) driver_.idle(has_requests_);
  }
}

std::optional<Error> StagedCommunicator::find_failure() const noexcept {
  try {
    driver_.throw_failure();
    return Error(WEIR_ERR_ARGUMENT, "the communicator has left its job");
  } catch (const Error& error) {
    return error;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

void StagedCommunicator::leave_to_background() {
  if (!has_calls() || (wants_worker() && background_->give_worker(*this))) return;
  background_->give_turn_by(*this, std::max(tickets_.polled_until(), Clock::now()));
}

Time StagedCommunicator::take_turn() noexcept {
  const Time now = Clock::now();
  driver_.show_life(now);
  Lock lock(mutex_);
  if (has_failed_ || !background_) return kNever;
  if (tickets_.are_polled()) return std::min(tickets_.polled_until(), now + beat_interval_);
  if (is_driven_ || (has_calls() && background_->give_worker(*this))) return now + beat_interval_;
  drive(lock, Role::kTurn);
  const bool needs_turns = has_calls() && background_ && !background_->give_worker(*this);
  return now + (needs_turns ? kStageTurnInterval : beat_interval_);
}

void StagedCommunicator::work() noexcept {
  Lock lock(mutex_);
  while (!is_driven_ && wants_worker()) drive(lock, Role::kWorker);
  if (!is_driven_ && background_) leave_to_background();
}

}  // namespace weir::host::shm
