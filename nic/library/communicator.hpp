// A rank's calls, from any thread, on one driver.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "nic/library/background.hpp"
#include "nic/library/driver.hpp"
#include "nic/library/listeners.hpp"
#include "nic/library/registrations.hpp"
#include "nic/library/setup.hpp"
#include "nic/library/signals.hpp"
#include "nic/library/tickets.hpp"

namespace weir::host {

inline constexpr std::string_view kAllocationFailed = "an allocation failed: out of memory";

// Whoever waits drives the network, so a blocking call costs no switch between threads. The
// background drives when nobody waits: for calls in flight, and to keep the lease.
// The mutex guards only what passes between the driver and the others, and no I/O runs under it.
class Communicator final : private Background::Client {
 public:
  // For a stage above, which has other things to wait for as well.
  class Watcher {
   public:
    struct State {
      uint64_t finished = 0;  // The last ticket that is done.
      bool has_failed = false;
      bool is_leaving = false;

      bool operator==(const State&) const = default;
    };

    // Any thread calls it, under the communicator's mutex.
    virtual void on_change(const State& state) noexcept = 0;
    // Whether the rank has calls in flight that the communicator may not know of.
    virtual bool has_calls() const noexcept = 0;

   protected:
    ~Watcher() = default;
  };

  // For a job whose ranks already share another. Both may throw, which ends the join.
  class Sponsor {
   public:
    // This rank has opened its sockets, and sent nothing yet.
    virtual void before_join() = 0;
    virtual void while_joining() = 0;

   protected:
    ~Sponsor() = default;
  };

  // Returns once the job has formed. These throw Error.
  explicit Communicator(Setup setup, Sponsor* sponsor = nullptr);
  ~Communicator();

  void run(const Operation& operation);
  // Returns a ticket for wait().
  uint64_t start(const Operation& operation);
  void wait(uint64_t ticket);
  bool is_done(uint64_t ticket);
  // The same, after a step on this thread.
  bool poll(uint64_t ticket);
  Observations observe();
  // Tells it the state at once, and then of each change. It must outlive close().
  void watch(Watcher& watcher);

  void register_buffer(wire::Bytes buffer);
  // Waits for the calls in flight first.
  void deregister_buffer(const std::byte* start);

  // Returns once the callers' buffers are free. It allocates nothing, and nor does close().
  void abort(std::string_view reason, weir_status status = WEIR_ERR_ABORTED);
  // Like abort(), but every rank gets this cause.
  void fail(const wire::Failure& failure);
  // Throws the failure, if there is one.
  void check();
  // Finishes the calls in flight and leaves the job. Tickets stay valid.
  void close();
  // Begins to leave the job unless a call is in flight. Other threads may still use the
  // communicator.
  void leave_if_idle(bool waits);

  // In a forked child, there are no threads in the background and the sockets are the parent's.
  bool is_inherited() const;
  const Setup& setup() const { return setup_; }
  const Settings& settings() const { return setup_.settings; }
  uint16_t rank() const { return settings().rank; }
  uint16_t world() const { return settings().world; }
  // Empty in a job with no ranks' trees.
  const Roster& roster() const { return roster_; }
  // Whether the job has switches, and runs on none of them.
  bool has_lost_switches() const { return has_lost_switches_.load(std::memory_order_relaxed); }
  uint32_t chunk_bytes() const { return chunk_bytes_; }
  const char* transport_name() const { return transport_name_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // It has a fixed size, so that recording a failure cannot fail.
  struct Ending {
    weir_status status = WEIR_OK;
    std::array<char, 1024> reason{};

    void set(weir_status how, std::string_view preface, std::string_view text);
  };

  void join_background();
  Time take_turn() noexcept override;
  void work() noexcept override;
  void leave_to_background();
  Time next_turn() const;

  Lock lock_if_own();
  uint64_t post(const Operation& operation);
  void notify_driver();
  template <typename Condition>
  void await(Lock& lock, Condition is_met);
  template <typename Condition>
  void drive(Lock& lock, Condition is_met, int first_steps);
  // Has the thread that drives do the work, outside the mutex, and throws what that throws.
  void on_driver(Lock& lock, std::function<void()> work);
  void run_tasks(Lock& lock);
  template <typename Work>
  void unlocked(Lock& lock, Work work) noexcept;
  void exchange(Lock& lock);
  void finish(Lock& lock, uint64_t ticket);
  void end_job(weir_status status, std::string_view reason) noexcept;
  void record_failure();
  void tell_watcher();
  Error error() const { return {failure_.status, failure_.reason.data()}; }
  bool is_driven() const { return driving_thread_ != std::thread::id(); }
  bool has_failed() const { return failure_.status != WEIR_OK; }
  // Chunks are in flight, or will be. Only those are worth a worker.
  bool has_calls() const { return !closed_ && !has_failed() && (tickets_.any_open() || is_busy_); }
  bool wants_worker() const { return has_calls() && !tickets_.are_polled(); }
  bool wants_early_turn() const { return is_listening_ || leaving_ || has_failed(); }

  const pid_t process_;
  Setup setup_;  // It does not change once the listeners are open.
  std::optional<Listeners> listeners_;
  Roster roster_;
  Sponsor* sponsor_;  // Until the job has formed.
  uint32_t chunk_bytes_ = 0;
  const char* transport_name_ = nullptr;
  std::unique_ptr<Driver> driver_;
  Registrations registrations_;              // The driver's.
  std::vector<Operation> taken_;             // The driving thread's, kept for its memory.
  weir_status ended_as_ = WEIR_ERR_ABORTED;  // The driving thread's, if this rank ends the job.
  std::shared_ptr<Background> background_;

  std::mutex mutex_;
  std::condition_variable callers_;
  std::thread::id driving_thread_;
  uint32_t waiting_callers_ = 0;
  Time turn_by_;  // The background takes its next turn no later.
  Tickets tickets_;
  Watcher* watcher_ = nullptr;
  Watcher::State told_;

  // To the driver.
  std::atomic<bool> has_requests_{false};
  std::vector<Operation> posted_;
  std::vector<std::packaged_task<void()>> tasks_;
  Ending abort_;  // It is set only once.
  bool leaving_ = false;

  // From the driver, which alone writes these, and so may read them without the mutex.
  Ending failure_;
  bool joined_ = false;
  bool closed_ = false;
  bool is_busy_ = false;
  bool is_listening_ = false;
  std::atomic<bool> has_lost_switches_{false};
};

}  // namespace weir::host
