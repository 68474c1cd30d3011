// The entry point for one core's datagrams.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/aggregate/payload.hpp"
#include "dataplane/aggregate/tree_spec.hpp"
#include "dataplane/aggregate/tree_table.hpp"

namespace weir::aggregate {

// A run is consecutive plain chunks of one call from one child. Only its first header is decoded,
// looked up and checked. Each later one is compared with the bytes that it must have.
class Intake {
 public:
  Intake(const TreeTable& trees, uint16_t lane, LaneIo& io) : trees_(trees), lane_(lane), io_(io) {}

  // Handles the payload of a UDP datagram that came to the lane's port. `marked` is whether it
  // arrived with ECN's congestion mark. The datagram is not kept.
  // It may also be a RoCE message, whose first part has the whole header.
  Verdict receive(const wire::Path& source, const Payload& datagram, bool marked);
  // Sends the results that wait. Call it after each burst, and before a tree can be freed.
  void flush();
  // During receive(), the tree that it is for.
  const TreeSpec& tree() const { return *tree_; }

 private:
  struct Run {
    Lane* lane = nullptr;  // Null if there is no run.
    wire::Endpoint source;
    bool marked = false;
    uint32_t sequence = 0;  // The one that `first` names.
    wire::HeaderBytes first{};
  };

  bool continues_run(const wire::Path& source, wire::Bytes datagram, bool marked) const;
  // Calls take(payload) for each chunk of the packet whose header is `header_`. That names the
  // chunk in hand, and the last one in the end.
  template <typename Take>
  Verdict unbundle(const Payload& body, Take take);
  void advance(uint32_t chunks);
  Verdict start_run(const wire::Path& source, const Payload& parts, bool marked);
  void await_flush(Lane& lane);

  const TreeTable& trees_;
  const uint16_t lane_;
  LaneIo& io_;
  // Copying this is faster than the string instruction with which GCC would clear a new header.
  const wire::Header blank_header_;
  wire::Header header_;  // The last chunk's.
  const TreeSpec* tree_ = nullptr;
  Run run_;
  size_t waiting_count_ = 0;
  std::array<Lane*, 8> waiting_{};  // The lanes that may have results to flush.
};

}  // namespace weir::aggregate
