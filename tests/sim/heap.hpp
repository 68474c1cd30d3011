// A process's heap, on which allocations fail when a test says so.
#pragma once

#include <cstdint>

namespace weir::sim {

class Heap {
 public:
  // While it lives, allocations are that heap's. With null they are the simulator's, and succeed.
  class Use {
   public:
    explicit Use(Heap* heap);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    Heap* before_;
  };

  // After so many more allocations, the next `failures` fail.
  void fail_after(uint64_t successes, uint64_t failures) {
    successes_ = successes;
    failures_ = failures;
  }
  bool has_failed() const { return has_failed_; }
  // False if this allocation is to fail.
  bool allocate();

 private:
  uint64_t successes_ = UINT64_MAX;
  uint64_t failures_ = 0;
  bool has_failed_ = false;
};

}  // namespace weir::sim
