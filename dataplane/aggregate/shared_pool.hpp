// The slot memory of a switch, or one tenant's quota of it, that trees may borrow.
#pragma once

#include <atomic>
#include <cstdint>

namespace weir::aggregate {

// The control thread reserves, and the cores borrow.
struct alignas(128) SharedPool {
  // Neither reserved nor borrowed. After a reservation it is negative until borrowers have repaid.
  std::atomic<int64_t> free_bytes;
  const uint32_t max_chunk_bytes;
  SharedPool* const parent = nullptr;  // A tenant's loans come out of the switch's pool too.
  std::atomic<int64_t> unreserved_bytes{free_bytes.load()};
  std::atomic<uint32_t> borrowers{0};  // The lanes of elastic trees that have a loan.

  void release(int64_t bytes) {
    free_bytes += bytes;
    unreserved_bytes += bytes;
  }
  void reserve(int64_t bytes) { release(-bytes); }
};

}  // namespace weir::aggregate
