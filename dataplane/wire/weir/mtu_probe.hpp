// Finds the largest chunk that a path carries there and back. It relies on no ICMP message.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::wire {

// A round is some echoes as long as chunks' packets, and then a short one. The reply to that shows
// that the others have had their chance. The first round only asks for the far end's MTU, and the
// next ones try the largest chunk. If that fails, each further step cuts the range to an eighth.
class MtuProbe {
 public:
  MtuProbe(uint64_t nonce, uint32_t most_chunk_bytes);

  bool is_done() const { return passed_ >= most_ || (passed_ >= top_ && round_ > kLeastRounds); }
  // Once it is done. Less than kMinChunkBytes if no chunk fits.
  uint32_t chunk_bytes() const { return std::min(passed_, most_); }

  // Returns false if the datagram is no reply to an echo.
  bool receive(Bytes datagram);
  // Sends what is due, and returns when to call again. `send` returns false if the link is full.
  Time transmit(const std::function<bool(Bytes)>& send, Time now);

 private:
  // So many rounds fail before the largest chunk is given up, so that loss seldom passes for an
  // MTU.
  static constexpr uint32_t kLeastRounds = 8;

  uint32_t marker_bytes() const { return sizeof(Echo) + round_ % kMinChunkBytes; }
  void end_round();

  uint64_t nonce_;
  uint32_t most_;                                      // What both ends allow.
  uint32_t top_;                                       // The largest that has not failed.
  uint32_t passed_ = kMinChunkBytes - kChunkMultiple;  // The largest that has come back.
  uint32_t step_ = kMaxChunkBytes;                     // Between the sizes that are tried.
  uint32_t round_ = 0;
  std::vector<uint32_t> unsent_;  // The lengths of datagrams, the next one last.
  Time resend_at_;
  Duration interval_;
};

}  // namespace weir::wire
