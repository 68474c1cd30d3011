// A rank's calls, from any thread, on one stage driver.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "nic/host/collectives.hpp"
#include "nic/host/stage_driver.hpp"

namespace weir::host::shm {

// As in Communicator, whoever waits drives, and the background does when nobody waits. The mutex is
// never held while a job is called.
class StagedCommunicator final : public Collectives, private Background::Client {
 public:
  explicit StagedCommunicator(Parts& parts);
  ~StagedCommunicator() override { close(); }

  Communicator& job() override { return driver_.job(); }
  void run(const Operation& operation) override;
  uint64_t start(const Operation& operation) override;
  void wait(uint64_t ticket) override;
  bool is_done(uint64_t ticket) override;
  bool poll(uint64_t ticket) override;
  Observations observe() override;
  void deregister_buffer(const std::byte* start) override;
  void abort(std::string_view reason, weir_status status) override;
  void close() override;

 private:
  using Lock = std::unique_lock<std::mutex>;

  enum class Role : uint8_t {
    kTurn,    // It takes a few steps, and never waits.
    kWorker,  // It waits, but stays ready for more calls.
    kCaller,
  };

  struct Posted {
    Operation operation;
    Time at;
  };

  Time take_turn() noexcept override;
  void work() noexcept override;
  void leave_to_background();
  void notify_driver();

  Lock lock_if_own();
  uint64_t post(const Operation& operation);
  // Until so many calls have finished, or the job has failed.
  void await(Lock& lock, uint64_t ticket);
  void finish(Lock& lock, uint64_t ticket);
  void drive(Lock& lock, Role role) noexcept;
  void take_steps(Role role);
  std::optional<Error> find_failure() const noexcept;
  [[noreturn]] void throw_failure() const;
  bool has_calls() const { return !has_failed_ && tickets_.any_open(); }
  bool wants_worker() const { return has_calls() && !tickets_.are_polled(); }

  StageDriver driver_;
  const Duration beat_interval_;
  std::vector<Posted> taken_;  // The driving thread's, kept for its memory.
  std::shared_ptr<Background> background_;

  std::mutex mutex_;
  std::condition_variable callers_;
  bool is_driven_ = false;
  Tickets tickets_;
  Observations first_ranks_;  // The last that could be read.

  // To the driver.
  std::atomic<bool> has_requests_{false};
  std::vector<Posted> posted_;

  // From the driver, which alone writes these, and so may read them without the mutex.
  bool has_failed_ = false;
  std::optional<Error> failure_;  // None if there was no memory for it.
  bool stages_large_calls_;
  Meter::Reading reading_;
};

}  // namespace weir::host::shm
