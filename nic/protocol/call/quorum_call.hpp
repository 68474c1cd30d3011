// The state of a call that may go on without some ranks. docs/stragglers.md explains such calls.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dataplane/wire/weir/quorum.hpp"
#include "nic/protocol/call/transfer.hpp"

namespace weir::host {

inline constexpr uint16_t kMaxLag = 1024;

// How a call went. Only `is_counted` differs between ranks.
struct QuorumResult {
  uint16_t contributors = 0;
  uint16_t needed = 0;
  Duration grace{};
  bool is_counted = false;
};

// The caller may keep it, to read the result at the end.
struct QuorumCall {
  wire::QuorumParams params;
  QuorumResult result;

  Transfer round;
  std::vector<std::byte> round_bytes;   // This rank's request, and then the round's outcome.
  std::vector<std::byte> input;         // The caller's plus its residual, if there is one.
  std::unique_ptr<std::byte[]> output;  // Of a proxy call.
  bool is_decided = false;
  Time noticed_at;  // Of a proxy call.

  wire::Bytes absent_bitmap() const {
    return wire::Bytes(round_bytes).subspan(sizeof(wire::QuorumRound));
  }

  void make_round(wire::Call call, wire::Bytes bytes) {
    call.kind = wire::CallKind::kRound;
    round_bytes.assign(bytes.begin(), bytes.end());
    round = {.operation = {call, round_bytes.data(), round_bytes.data()},
             .role = {.is_direct = true}};
    round.replay.enable(call, 1);
  }
};

}  // namespace weir::host
