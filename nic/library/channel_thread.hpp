// A thread that drives one group of channels on a transport of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "nic/library/guarded_receiver.hpp"
#include "nic/library/idler.hpp"
#include "nic/library/thread.hpp"
#include "nic/protocol/reliability/channel_group.hpp"

namespace weir::host {

// The public functions are for the session's thread. The mutex guards only the two mailboxes, and
// neither I/O nor a copy of a payload runs under it. The thread runs only while its channels have
// work. At other times the session's thread stands in for it.
class ChannelThread final : public RemoteGroup, private GuardedReceiver {
 public:
  // `session` is told when a report cannot wait. It must outlive the thread.
  ChannelThread(std::unique_ptr<Transport> transport, Idler& session);
  ~ChannelThread();

  void post(const Order& order) override;
  void visit(const std::function<void(ChannelGroup&)>& work) override;
  void collect(Report& report) override;

  // Starts the thread, unless it runs. Throws Error.
  void start();
  // Takes a step for a thread that does not run.
  void stand_in(Time now);

  // Use it only inside visit().
  Transport& transport() { return *transport_; }
  // Throws what has stopped the thread's I/O, once.
  void rethrow_failure();

 private:
  void run();
  // False once the thread is to end.
  bool read_mail();
  // False if there has been no work for a while.
  bool step();
  Time exchange(size_t& packets);
  bool stop_unless_mail();
  void start_locked();
  void publish();
  void take_burst(std::span<const Arrival> burst) override { group_.receive(burst, now_); }

  // The thread's own.
  const std::unique_ptr<Transport> transport_;
  Idler idler_{*transport_};
  Idler& session_;
  ChannelGroup group_;
  std::vector<Order> taken_;
  Time now_;
  Time published_at_;
  Time worked_at_;
  bool is_broken_ = false;

  // The mailboxes, on cache lines of their own.
  alignas(128) std::mutex mutex_;
  std::condition_variable visited_;
  std::vector<Order> orders_;
  const std::function<void(ChannelGroup&)>* visitor_ = nullptr;
  std::exception_ptr visitors_failure_;
  bool must_end_ = false;
  Report report_;
  std::exception_ptr failure_;
  alignas(128) std::atomic<bool> has_report_{false};
  std::atomic<bool> has_failure_{false};
  std::atomic<bool> is_running_{false};  // It changes under the mutex.

  // The session's.
  const Affinity affinity_;
  Time stand_in_at_;
  std::thread thread_;
};

}  // namespace weir::host
