// A session on real transports and a real clock.
#pragma once

#include <deque>
#include <memory>
#include <string>

#include "nic/library/thread_connector.hpp"
#include "nic/protocol/session.hpp"
#include "nic/transport/open.hpp"

namespace weir::host {

// One thread at a time, except for wake(). That thread runs the session and drives the first
// transport. Each other transport gets a thread of its own while it has work.
class Driver final : private GuardedReceiver {
 public:
  // The settings' trees need only their endpoints.
  Driver(Settings settings, Transports transports);
  ~Driver();

  Session& session() { return session_; }
  void submit(const Operation& operation);
  const Transport& transport() const { return *transport_; }
  std::string describe() const;

  // These act on every thread's transport. If the first throws, it has registered nothing.
  void register_buffer(wire::Bytes buffer);
  void deregister_buffer(wire::Bytes buffer);

  // Receives a burst and sends what is due. It never blocks.
  void step();
  // Steps until nothing more has arrived, but at most so often.
  void catch_up(int steps);
  // After a step that found nothing, gives up the processor: for a moment at first, and once the
  // transport's spin has passed until there is work.
  void idle();
  // The session has changed, so the next step must not wait.
  void mark_busy() { is_busy_ = true; }
  void wake() { idler_.notify(); }

  Time stepped_at() const { return now_; }
  // When the last step wants the next.
  Time deadline() const { return deadline_; }
  bool is_busy() const { return is_busy_; }

 private:
  void take_burst(std::span<const Arrival> burst) override { session_.receive(burst, now_); }
  Settings start_threads(Settings settings, Transports& transports);
  void check_transport();
  void for_each_transport(const std::function<void(Transport&)>& work);

  std::string passed_over_;
  const std::unique_ptr<Transport> transport_;
  Idler idler_{*transport_};
  std::deque<ChannelThread> threads_;
  ThreadConnector connector_{*transport_, threads_};
  Time now_;
  Session session_;
  Time deadline_;
  Time checked_at_;
  bool is_busy_ = false;
  bool is_broken_ = false;
};

}  // namespace weir::host
