// A communicator as the stage sees it: its state can be read with no lock, and each change rings.
#pragma once

#include <atomic>
#include <memory>

#include "nic/host/bell.hpp"
#include "nic/library/communicator.hpp"

namespace weir::host::shm {

class WatchedJob final : private Communicator::Watcher {
 public:
  // No call may be in flight. `has_left` is set when the rank leaves a job that has not failed.
  WatchedJob(std::shared_ptr<Communicator> communicator, Bell bell, std::atomic<uint32_t>& has_left)
      : bell_(bell), has_left_(has_left), communicator_(std::move(communicator)) {
    communicator_->watch(*this);
    finished_before_ = finished_.load();
  }
  WatchedJob(const WatchedJob&) = delete;
  WatchedJob& operator=(const WatchedJob&) = delete;
  ~WatchedJob() { communicator_->close(); }

  Communicator* operator->() const { return communicator_.get(); }
  Communicator& operator*() const { return *communicator_; }
  // Since it has been watched.
  uint64_t finished() const { return finished_.load(std::memory_order_acquire) - finished_before_; }
  // A process that exits with calls in flight must not leave the job as if all were well.
  void set_has_calls(bool has_calls) { has_calls_.store(has_calls, std::memory_order_relaxed); }
  bool has_failed() const { return has_failed_.load(std::memory_order_acquire); }

 private:
  bool has_calls() const noexcept override { return has_calls_.load(std::memory_order_relaxed); }
  void on_change(const State& state) noexcept override {
    finished_.store(state.finished, std::memory_order_release);
    has_failed_.store(state.has_failed, std::memory_order_release);
    if (state.is_leaving && !state.has_failed) has_left_.store(1, std::memory_order_release);
    bell_.ring();
  }

  const Bell bell_;
  std::atomic<uint32_t>& has_left_;
  std::atomic<uint64_t> finished_{0};
  std::atomic<bool> has_failed_{false};
  std::atomic<bool> has_calls_{false};
  uint64_t finished_before_ = 0;
  const std::shared_ptr<Communicator> communicator_;
};

}  // namespace weir::host::shm
