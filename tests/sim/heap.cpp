#include "tests/sim/heap.hpp"

#include <cstdlib>
#include <new>
#include <utility>

namespace weir::sim {
namespace {

Heap* heap_in_use = nullptr;

}  // namespace

Heap::Use::Use(Heap* heap) : before_(std::exchange(heap_in_use, heap)) {}
Heap::Use::~Use() { heap_in_use = before_; }

bool Heap::allocate() {
  if (successes_ != 0) {
    --successes_;
  } else if (failures_ != 0) {
    --failures_;
    has_failed_ = true;
    return false;
  }
  return true;
}

}  // namespace weir::sim

// A sanitizer has its own of every form, so all that pair with these are replaced too.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  weir::sim::Heap* const heap = weir::sim::heap_in_use;
  return heap == nullptr || heap->allocate() ? std::malloc(bytes == 0 ? 1 : bytes) : nullptr;
}

[[gnu::noinline]] void* operator new(size_t bytes) {
  void* const memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
