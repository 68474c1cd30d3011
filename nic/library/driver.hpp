// A session on a real transport and a real clock.
#pragma once

#include <memory>
#include <string>

#include "nic/library/setup.hpp"
#include "nic/protocol/session.hpp"
#include "nic/transport/transport.hpp"

namespace weir::host {

// One thread at a time, except for wake().
class Driver final : private Receiver {
 public:
  explicit Driver(const Setup& setup);

  Session& session() { return session_; }
  void submit(const Operation& operation);
  const Transport& transport() const { return *transport_; }
  std::string describe() const;

  // Receives a burst and sends what is due. It never blocks.
  void step();
  // Steps until nothing more has arrived.
  void catch_up();
  // After a step that found nothing, gives up the processor: for a moment at first, and once the
  // transport's spin has passed until there is work.
  void idle();
  // The session has changed, so the next step must not wait.
  void mark_busy() { is_busy_ = true; }
  void wake() { transport_->wake(); }

  // When the last step wants the next.
  Time deadline() const { return deadline_; }

 private:
  void on_datagram(wire::Bytes datagram, bool marked) override {
    session_.receive(datagram, marked, now_);
  }
  void check_transport();

  std::string passed_over_;
  const std::unique_ptr<Transport> transport_;
  Time now_;
  Session session_;
  Time deadline_;
  Time busy_at_;
  Time contended_until_;
  size_t packets_since_submit_ = 0;
  bool is_busy_ = false;
  bool is_broken_ = false;
};

}  // namespace weir::host
