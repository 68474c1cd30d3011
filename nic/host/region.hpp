// What a host's ranks keep in their shared memory. It starts as zeros.
//
// Any of them can write anything here. So a rank only compares the numbers that it reads, and takes
// every address and length from its own call.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "dataplane/wire/weir/call.hpp"
#include "nic/host/geometry.hpp"

namespace weir::host::shm {

static_assert(std::atomic<uint64_t>::is_always_lock_free);

// What different ranks write lies this far apart.
inline constexpr size_t kLineBytes = 128;

// What ranks must agree on in a call.
struct Signature {
  uint64_t count = 0;
  uint32_t number = 0;  // How many calls the user made before this one.
  uint32_t form = 0;    // The rest, packed.

  static Signature of(const wire::Call& call);
  // None if it is no call's.
  std::optional<wire::Call> call() const;
  bool operator==(const Signature&) const = default;
};

class SharedSignature {
 public:
  void store(const Signature& signature) {
    count_.store(signature.count, std::memory_order_relaxed);
    rest_.store(uint64_t{signature.number} << 32 | signature.form, std::memory_order_relaxed);
  }
  Signature load() const {
    const uint64_t rest = rest_.load(std::memory_order_relaxed);
    return {count_.load(std::memory_order_relaxed), static_cast<uint32_t>(rest >> 32),
            static_cast<uint32_t>(rest)};
  }

 private:
  std::atomic<uint64_t> count_;
  std::atomic<uint64_t> rest_;
};

// A member's word that it has put in its part of a piece.
struct alignas(kLineBytes) Post {
  std::atomic<uint64_t> pieces;  // Its pieces up to and with this one. It releases all the rest.
  SharedSignature signature;
  std::atomic<int64_t> made_at_ns;  // When the user made the call.
  std::array<std::byte, kMostInlineBytes> input;
};

// A call that a member has given to the job of all ranks, and not to the stage.
struct Bypass {
  std::atomic<uint64_t> calls;  // Its calls up to and with this one. It releases the signature.
  SharedSignature signature;
};

// Only the member itself writes these.
struct Member {
  // Pieces whose slice it has summed, and pieces that it is done with.
  alignas(kLineBytes) std::atomic<uint64_t> combined;
  std::atomic<uint64_t> taken;

  // The others read the rest only when they have waited for a while.
  alignas(kLineBytes) std::atomic<uint64_t> calls_made;
  std::atomic<int64_t> alive_at_ns;
  std::atomic<uint32_t> has_left;
  std::array<Bypass, 32> bypasses;  // The latest.

  Bypass& bypass_of(uint64_t call) { return bypasses[call % bypasses.size()]; }
};

struct Header {
  static constexpr size_t kBoardWords = 1024;

  alignas(kLineBytes) std::atomic<uint32_t> bell;
  // A member knows that the job has failed. Every post reads it.
  alignas(kLineBytes) std::atomic<uint32_t> has_failed;
  // Pieces that have come back from the other hosts.
  alignas(kLineBytes) std::atomic<uint64_t> exchanged;
  // A member has ended the job, with a reason that already counts calls as the user does.
  alignas(kLineBytes) std::atomic<uint32_t> has_explained;
  std::atomic<uint64_t> board_version;
  std::array<std::atomic<uint64_t>, kBoardWords> board;
};

// A view of that memory. A piece uses the slots that its number gives.
class Region {
 public:
  static size_t bytes_for(const Geometry& geometry, uint16_t members);
  // How much of that comes before the slots.
  static size_t control_bytes(const Geometry& geometry, uint16_t members);
  // `start` is aligned to kLineBytes.
  Region(std::byte* start, const Geometry& geometry, uint16_t members);

  const Geometry& geometry() const { return geometry_; }
  Header& header() const { return *header_; }
  Member& member(uint16_t index) const { return members_[index]; }
  Post& post(uint16_t member, uint64_t piece) const {
    return posts_[size_t{member} * geometry_.slots + piece % geometry_.slots];
  }
  std::byte* result(uint64_t piece) const {
    return results_ + piece % geometry_.slots * geometry_.piece_bytes;
  }
  std::byte* input(uint16_t member, uint64_t piece) const {
    const size_t slot = size_t{member} * geometry_.input_slots + piece % geometry_.input_slots;
    return inputs_ + slot * geometry_.piece_bytes;
  }

 private:
  Geometry geometry_;
  Header* header_;
  Member* members_;
  Post* posts_;
  std::byte* results_;
  std::byte* inputs_;
};

}  // namespace weir::host::shm
