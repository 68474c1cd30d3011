// One request to every owner of what a job claims, repeated until each has granted it.
#pragma once

#include <map>

#include "ctrl/place/message.hpp"

namespace weir::place {

using ClaimsByOwner = std::map<AgentId, std::vector<Claim>>;

class Canvass {
 public:
  // `ask` has no claims. Each owner is sent its own of `claims`, which may be none.
  Canvass(Ask ask, ClaimsByOwner claims, const Pace& pace, Time now)
      : ask_(std::move(ask)),
        waiting_(std::move(claims)),
        start_(now),
        next_ask_(now),
        interval_(4 * pace.round),
        give_up_(now + pace.patience) {}

  bool awaits(AgentId owner, const Answer& answer) const {
    return answer.attempt == ask_.attempt && answer.step == ask_.step && waiting_.contains(owner);
  }
  void count(AgentId owner) { waiting_.erase(owner); }
  const ClaimsByOwner& waiting() const { return waiting_; }
  bool is_overdue(Time now) const { return now >= give_up_; }
  // No owner that has granted lets go before this: none had the request before the start.
  Time granted_until() const { return start_ + ask_.term; }

  void flush(Time now, Outbox& out) {
    if (now < next_ask_) return;
    next_ask_ = now + interval_;
    for (const auto& [owner, claims] : waiting_) {
      Ask own = ask_;
      own.claims = claims;
      out.push_back({owner, std::move(own)});
    }
  }
  Time deadline() const { return std::min(next_ask_, give_up_); }

 private:
  Ask ask_;
  ClaimsByOwner waiting_;
  Time start_;
  Time next_ask_;
  Duration interval_;
  Time give_up_;
};

}  // namespace weir::place
