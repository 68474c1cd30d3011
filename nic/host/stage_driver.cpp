#include "nic/host/stage_driver.hpp"

#include "nic/host/board.hpp"
#include "nic/host/rewording.hpp"
#include "nic/library/causes.hpp"

namespace weir::host::shm {
namespace {

// Timeouts and graces are found this late at most.
constexpr Duration kLongestSleep = std::chrono::milliseconds(50);
constexpr Duration kPublishInterval = wire::kHeartbeatInterval / 2;

std::optional<FirstRanks> watch_first_ranks(Parts& parts, const Hosts& hosts,
                                            const Region& region) {
  if (!parts.first_ranks) return std::nullopt;
  return std::optional<FirstRanks>(std::in_place, parts.first_ranks, hosts, region);
}

}  // namespace

StageDriver::StageDriver(Parts& parts)
    : hosts_(parts.hosts),
      memory_(std::move(parts.memory)),
      region_(memory_->start(), Geometry::of(hosts_), hosts_.members()),
      bell_(region_.header().bell),
      first_ranks_(watch_first_ranks(parts, hosts_, region_)),
      router_(hosts_, region_, *this, first_ranks_ ? &*first_ranks_ : nullptr,
              parts.job->settings().timeout),
      job_(parts.job, bell_, region_.member(hosts_.member()).has_left) {
  show_life(Clock::now());
}

void StageDriver::submit(const Operation& operation, Time made_at) {
  const Geometry& geometry = region_.geometry();
  const size_t bytes = takes_stage(operation, hosts_, geometry)
                           ? Pieces(operation.call, hosts_, geometry).slot_bytes()
                           : 0;
  if (bytes > populated_bytes_) {
    for (uint32_t slot = 0; slot < geometry.slots; ++slot) {
      Mapping::populate(region_.result(slot), bytes);
    }
    for (uint32_t slot = 0; slot < geometry.input_slots; ++slot) {
      Mapping::populate(region_.input(hosts_.member(), slot), bytes);
    }
    populated_bytes_ = bytes;
  }
  router_.submit(operation, made_at);
}

bool StageDriver::step(bool may_block) {
  may_block_ = may_block;
  now_ = Clock::now();
  if (!router_.step(now_)) return false;
  bell_.ring();
  patience_.on_work();
  // Calls that bypass the stage may keep every step busy.
  if (first_ranks_ && now_ - published_at_ >= kPublishInterval) check_first_ranks();
  return true;
}

// Running the call here saves two switches between threads.
void StageDriver::start(const Operation& operation, bool is_alone) {
  if (is_alone && may_block_) {
    bell_.ring();
    job_->run(operation);
  } else {
    job_->start(operation);
  }
}

void StageDriver::idle(const std::atomic<bool>& is_wanted) {
  if (patience_.spin(now_) || patience_.yield(now_)) return;
  const uint32_t armed = bell_.arm();
  if (step(may_block_)) return;
  check();
  if (!has_failed() && !is_wanted.load(std::memory_order_relaxed))
    bell_.sleep(armed, kLongestSleep);
}

void StageDriver::check() {
  if (has_failed()) return;
  if (const auto failure = router_.check(now_)) return end_job(*failure);
  if (first_ranks_) check_first_ranks();
}

void StageDriver::check_first_ranks() {
  if (now_ - published_at_ >= kPublishInterval) {
    published_at_ = now_;
    first_ranks_->publish();
  }
  if (const auto error = first_ranks_->failure(router_.staged_call(), now_)) {
    const auto cause = cause_for(error->status());
    if (!cause) throw Error(*error);
    end_job({*cause, error->what()});
  }
}

void StageDriver::end_job(const wire::Failure& failure) {
  region_.header().has_explained = 1;
  job_->fail(failure);
}

void StageDriver::stop() noexcept {
  try {
    router_.drain(Clock::now());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the calls then just fail.
  }
  if (first_ranks_) first_ranks_->job()->abort("the job of all ranks has ended");
}

void StageDriver::throw_failure() const {
  try {
    job_->check();
  } catch (const Error& error) {
    // Only on one host does the job not see every call.
    if (!hosts_.is_single() || region_.header().has_explained != 0) throw;
    throw Error(error.status(), renumber(error.what(), "call ", [this](uint64_t number) {
                  return router_.users_number(number - 1) + 1;
                }));
  }
}

// The job goes last. Until the other hosts have their pieces, it must find a rank that dies.
void StageDriver::close() {
  if (first_ranks_) first_ranks_->job()->close();
  job_->close();
}

void StageDriver::set_has_calls(bool has_calls) {
  job_.set_has_calls(has_calls);
  if (first_ranks_) first_ranks_->job().set_has_calls(has_calls);
}

void StageDriver::show_life(Time now) const {
  region_.member(hosts_.member())
      .alive_at_ns.store(now.time_since_epoch().count(), std::memory_order_relaxed);
}

std::optional<Observations> StageDriver::observe_first_ranks() const {
  return first_ranks_ ? first_ranks_->observe() : read_board(region_.header());
}

}  // namespace weir::host::shm
