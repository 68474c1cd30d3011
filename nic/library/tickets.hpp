// A communicator's calls in flight, by their numbers from 1. Its mutex guards this.
#pragma once

#include <cstdint>

#include "dataplane/base/text.hpp"
#include "dataplane/base/time.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {

class Tickets {
 public:
  static constexpr uint64_t kMaxCallsInFlight = 4096;
  // A caller that has not polled for this long leaves its calls to the background again.
  static constexpr Duration kPollPatience = std::chrono::milliseconds(50);

  // Hands the call over with `post`, unless too many are in flight.
  template <typename Post>
  uint64_t issue(Post post) {
    if (issued_ - finished_ >= kMaxCallsInFlight) {
      throw Error(WEIR_ERR_ARGUMENT,
                  fmt::format("{} calls are in flight, which is the most; wait for one",
                              kMaxCallsInFlight));
    }
    post();
    if (!any_open() && stepped_at_ != kNever) stepped_at_ = Clock::now();
    return ++issued_;
  }
  uint64_t last() const { return issued_; }
  bool is_done(uint64_t ticket) const { return finished_ >= ticket; }
  bool any_open() const { return finished_ < issued_; }

  // The thread that drives alone sets it, and so may read it without the mutex.
  uint64_t finished() const { return finished_; }
  void set_finished(uint64_t ticket) { finished_ = ticket; }

  // Whether a caller moves the open calls with weir_poll, so that no other thread should.
  bool are_polled() const {
    return polled_until_ != Time() && any_open() && Clock::now() < polled_until_;
  }
  Time polled_until() const { return polled_until_; }
  // A caller that was away for long, because it computes or shares its processor, is no substitute
  // for a thread that a packet wakes.
  void on_poll() {
    const Time now = Clock::now();
    if (stepped_at_ != kNever && now - stepped_at_ > kLongAbsence)
      unreliable_until_ = now + kPollPatience;
    polled_until_ = now < unreliable_until_ ? Time() : now + kPollPatience;
  }
  void after_poll() { stepped_at_ = Clock::now(); }

 private:
  static constexpr Duration kLongAbsence = std::chrono::milliseconds(1);

  uint64_t issued_ = 0;
  uint64_t finished_ = 0;
  Time polled_until_;
  Time unreliable_until_;
  Time stepped_at_ = kNever;  // The end of the last poll, or of a later time with no calls.
};

}  // namespace weir::host
