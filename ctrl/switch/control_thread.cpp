#include "ctrl/switch/control_thread.hpp"

#include <poll.h>

#include <algorithm>
#include <array>

#include "ctrl/switch/daemon/threads.hpp"

namespace weir::control {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kTick = 100ms;
constexpr std::chrono::milliseconds kLockRetry = 1ms;
// The time that an abort gets to cross a shaped link, and to be read by a memif client.
constexpr Duration kAbortLinger = 100ms;

}  // namespace

ControlThread::ControlThread(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
                             JobManager& jobs, NetworkService& network)
    : dataplane_(dataplane),
      jobs_(jobs),
      network_(network),
      memif_(config, dataplane, [&jobs](uint16_t port) { jobs.port_closed(port); }),
      thread_(start_dpdk_thread("weir-control", cpus_other_than(config.cpus), [this] { run(); })) {}

ControlThread::~ControlThread() {
  should_stop_ = true;
  dataplane_.control_doorbell.ring();
  thread_.join();
  const bool had_jobs = !jobs_.views().empty();
  const bool were_running = jobs_.totals().jobs_running != 0;
  jobs_.abort_all("the switch was stopped");
  if (had_jobs) dataplane_.await_round();
  if (were_running) std::this_thread::sleep_for(kAbortLinger);
}

void ControlThread::await_round() const {
  for (const uint64_t seen = rounds_; rounds_ == seen; std::this_thread::sleep_for(1ms)) {
    dataplane_.control_doorbell.ring();
  }
}

void ControlThread::run() {
  Time next_tick = Clock::now() + kTick;
  for (bool is_network_locked = false;; ++rounds_) {
    std::array<pollfd, 2> waits{
        {{dataplane_.control_doorbell.arm(), POLLIN, 0}, {memif_.descriptor(), POLLIN, 0}}};
    if (should_stop_) return;
    auto timeout = std::chrono::ceil<std::chrono::milliseconds>(next_tick - Clock::now());
    if (has_network_work()) timeout = is_network_locked ? kLockRetry : 0ms;
    if (!dataplane_.job_ring.empty()) timeout = 0ms;
    poll(waits.data(), waits.size(), static_cast<int>(std::clamp(timeout, 0ms, kTick).count()));
    dataplane_.control_doorbell.disarm(waits[0].revents != 0);

    jobs_.poll();
    if (waits[1].revents != 0) memif_.serve();
    if (Clock::now() >= next_tick) {
      next_tick = Clock::now() + kTick;
      jobs_.expire();
      if (jobs_.is_draining() && jobs_.totals().jobs_running == 0) drained_.ring();
      is_network_tick_due_ = true;
    }
    is_network_locked = has_network_work() && !serve_network();
  }
}

bool ControlThread::has_network_work() const {
  return is_network_tick_due_ || !dataplane_.network_ring.empty() ||
         !dataplane_.report_ring.empty();
}

bool ControlThread::serve_network() {
  const std::unique_lock lock(network_.mutex(), std::try_to_lock);
  if (!lock) return false;
  network_.poll(Clock::now());
  if (std::exchange(is_network_tick_due_, false)) network_.advance(Clock::now());
  return true;
}

}  // namespace weir::control
