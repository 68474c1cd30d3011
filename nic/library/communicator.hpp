// A rank's calls, from any thread, on one driver.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "nic/library/driver.hpp"
#include "nic/library/registrations.hpp"
#include "nic/library/setup.hpp"
#include "nic/library/signals.hpp"

namespace weir::host {

// Whoever waits drives the network, so a blocking call costs no switch between threads. The
// progress thread drives when nobody waits: for calls in the background, and to keep the lease.
// The mutex guards only what passes between the driver and the others, and no I/O runs under it.
class Communicator {
 public:
  static constexpr uint64_t kMaxCallsInFlight = 4096;

  // Returns once the job has formed. These throw Error.
  explicit Communicator(const Setup& setup);
  ~Communicator();

  void run(const Operation& operation);
  // Returns a ticket for wait().
  uint64_t start(const Operation& operation);
  void wait(uint64_t ticket);
  bool is_done(uint64_t ticket);
  Observations observe();

  void register_buffer(wire::Bytes buffer);
  // Waits for the calls in flight first.
  void deregister_buffer(const std::byte* start);

  // Returns once the callers' buffers are free.
  void abort(const std::string& reason);
  // Finishes the calls in flight and leaves the job. Tickets stay valid.
  void close();
  // Leaves the job unless a call is in flight. Other threads may still use the communicator.
  void leave_if_idle();

  // In a forked child, there is no progress thread and the sockets are the parent's.
  bool is_inherited() const;
  const Settings& settings() const { return settings_; }
  uint16_t rank() const { return settings_.rank; }
  uint16_t world() const { return settings_.world; }
  uint32_t chunk_bytes() const { return chunk_bytes_; }
  const char* transport_name() const { return transport_name_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  Lock lock_if_own();
  uint64_t post(const Operation& operation);
  void notify_driver();
  template <typename Condition>
  void await(Lock& lock, Condition is_met);
  template <typename Condition>
  void drive(Lock& lock, Condition is_met);
  // Has the thread that drives do the work, outside the mutex, and throws what that throws.
  void on_driver(Lock& lock, std::function<void()> work);
  void run_tasks(Lock& lock);
  template <typename Work>
  void unlocked(Lock& lock, Work work) noexcept;
  void exchange(Lock& lock);
  void finish(Lock& lock, uint64_t ticket);
  void progress();
  bool is_driven() const { return driving_thread_ != std::thread::id(); }
  bool has_failed() const { return failure_.cause != wire::Cause::kNone; }
  bool has_work() const {
    return has_failed() || leaving_ ? !closed_ : finished_ < started_ || is_busy_;
  }

  const pid_t process_;
  const Settings settings_;
  const bool debug_;
  uint32_t chunk_bytes_ = 0;
  const char* transport_name_ = nullptr;
  std::unique_ptr<Driver> driver_;
  Registrations registrations_;   // The driver's.
  std::vector<Operation> taken_;  // The driving thread's, kept for its memory.

  std::mutex mutex_;
  std::condition_variable callers_;
  std::condition_variable background_;
  std::thread::id driving_thread_;
  uint32_t waiting_callers_ = 0;

  // To the driver.
  std::atomic<bool> has_requests_{false};
  std::vector<Operation> posted_;
  std::vector<std::packaged_task<void()>> tasks_;
  uint64_t started_ = 0;
  wire::Failure abort_;
  bool leaving_ = false;
  bool wants_signals_ = false;

  // From the driver, which alone writes these, and so may read them without the mutex.
  uint64_t finished_ = 0;
  wire::Failure failure_;
  bool joined_ = false;
  bool closed_ = false;
  bool is_busy_ = false;
  bool is_listening_ = false;
  Observations observations_;

  std::thread thread_;
};

}  // namespace weir::host
