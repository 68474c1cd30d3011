// Where a lane sends each child's packets. NAT may map each lane apart, and map it anew at any
// time.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "dataplane/aggregate/result_batch.hpp"

namespace weir::aggregate {

// A path moves only to an address that has echoed a challenge, so the key does not let anyone turn
// results on another host, and a late packet does not bring an old address back.
class ReturnPaths {
 public:
  ReturnPaths(const TreeSpec& tree, uint8_t lane);

  const Recipient& operator[](uint16_t child) const { return recipients_[child]; }
  std::span<const Recipient> all() const { return recipients_; }

  // For every packet from a child.
  void check(const wire::Path& source, const wire::Header& header, LaneIo& io) {
    const bool is_first = !std::exchange(children_[header.child].has_sent, true);
    if (source.remote != recipients_[header.child].path.remote) [[unlikely]] {
      on_new_source(source, header, is_first, io);
    }
  }

 private:
  struct ChildState {
    wire::Endpoint challenged;
    uint32_t moves = 0;
    bool has_sent = false;
  };

  void on_new_source(const wire::Path& source, const wire::Header& header, bool is_first,
                     LaneIo& io);

  const TreeSpec& tree_;
  std::vector<Recipient> recipients_;  // By child.
  std::vector<ChildState> children_;
};

}  // namespace weir::aggregate
