// Bytes for a lane, in the packets that brought them.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "dataplane/reduce/kernel.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/call.hpp"

namespace weir::aggregate {

// A UDP datagram has one part, and a RoCE message one for each packet.
struct Payload {
  Payload(wire::Bytes whole) : first(whole) {}  // Implicit, as from any range to a span.
  Payload(std::span<const wire::Bytes> parts, std::span<reduce::IcrcJob>* jobs)
      : first(parts.front()), rest(parts.subspan(1)), icrc_jobs(jobs) {}

  size_t size() const {
    size_t bytes = first.size();
    for (const wire::Bytes part : rest) bytes += part.size();
    return bytes;
  }
  // The same with another first part, such as what follows a header.
  Payload from(wire::Bytes start) const {
    Payload changed(start);
    // Copying a whole payload that was just stored in words would stall the core.
    if (!rest.empty()) changed.rest = rest;
    changed.icrc_jobs = icrc_jobs;
    return changed;
  }

  std::byte* copy_to(std::byte* to) const {
    to = std::copy(first.begin(), first.end(), to);
    for (const wire::Bytes part : rest) to = std::copy(part.begin(), part.end(), to);
    return to;
  }
  // Returns use(bytes), with a contiguous copy. It must have at most wire::kMaxChunkBytes.
  template <typename Use>
  [[gnu::noinline]] auto with_copy(Use use) const {
    std::array<std::byte, wire::kMaxChunkBytes> copy;
    return use(wire::Bytes(copy.data(), copy_to(copy.data())));
  }

  wire::Bytes first;
  std::span<const wire::Bytes> rest;
  // The ICRCs that later packets wait for, or null. Summing a part may do the first, and remove it.
  std::span<reduce::IcrcJob>* icrc_jobs = nullptr;
};

}  // namespace weir::aggregate
