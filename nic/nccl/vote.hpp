// Makes a join succeed on all hosts or on none.
#pragma once

#include <weir/weir.h>

#include <array>
#include <string_view>

#include "dataplane/base/time.hpp"
#include "nic/nccl/tcp/handshake.hpp"

namespace weir::nccl {

// NCCL compares the outcomes only within a host, so hosts that differ would use different
// algorithms and hang. The vote goes over TCP, since the switch may be the very thing that failed.
struct Outcome {
  weir_status status = WEIR_OK;
  int host = 0;
  std::array<char, 504> reason{};

  static Outcome failure(weir_status status, int host, std::string_view reason);
  std::string text() const;
};

// One host counts the votes, and the others cast theirs. Each returns a failure if any host had
// one, or was not heard within `patience`.
Outcome count_votes(Listener& listener, int hosts, const Outcome& own, Duration patience);

// Make it before joining. A counter that fails at once has gone by the time a join times out, and
// leaves its verdict in this connection.
class Voter {
 public:
  // Throws if it cannot reach the counter.
  Voter(const Invitation& counter, int host, Duration patience);

  Outcome cast(const Outcome& own);

 private:
  Dialer dialer_;
  Duration patience_;
};

}  // namespace weir::nccl
