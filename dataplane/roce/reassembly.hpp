// The payloads of one incoming message's packets.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "dataplane/roce/types.hpp"

namespace weir::roce {

// Payloads stay in their packets until the last has come, and are then summed from there. Summing
// each as it came would leave part of a contribution in its slot whenever UC loses a message's end
// or a queue pair is replaced.
class Reassembly {
 public:
  explicit Reassembly(const Params& params)
      : path_mtu_(params.path_mtu), copies_(size_t{params.packets_to_hold()} * params.path_mtu) {
    parts_.reserve(params.packets_to_hold() + 1);
    held_.reserve(params.packets_to_hold());
  }

  // Takes the payload of a packet that more follow, and copies it if the packet cannot be held.
  void add(wire::Bytes payload, Output& output) {
    if (void* const handle = output.hold()) {
      held_.push_back(handle);
      parts_.push_back(payload);
    } else {
      std::byte* const copy = &copies_[parts_.size() * path_mtu_];
      parts_.emplace_back(copy, std::copy(payload.begin(), payload.end(), copy));
    }
  }
  Message finish(wire::Bytes last_payload) {
    parts_.push_back(last_payload);
    return parts_;
  }
  void clear(Output& output) {
    for (void* const handle : held_) output.release({.handle = handle});
    held_.clear();
    parts_.clear();
  }

 private:
  uint32_t path_mtu_;
  std::vector<std::byte> copies_;
  std::vector<wire::Bytes> parts_;
  std::vector<void*> held_;
};

}  // namespace weir::roce
