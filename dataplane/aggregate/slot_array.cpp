#include "dataplane/aggregate/slot_array.hpp"

#include <sys/mman.h>

#include <new>
#include <type_traits>
#include <utility>

namespace weir::aggregate {
namespace {

// Touching the pages again costs far less than a thousandth of this.
constexpr Duration kParkedForTrim = std::chrono::seconds(1);

static_assert(std::is_trivially_destructible_v<Slot>);

}  // namespace

SlotArray::SlotArray(const Subtree& tree)
    : tree_(tree),
      mask_(2 * tree.spec.params.window - 1),
      words_(Slot::kSets * MemberSet::words_for(tree.below)),
      places_(tree.spec.params.reproducible ? tree.spec.children.size() : 0),
      stride_(sizeof(Slot) + words_ * sizeof(uint64_t) + places_ * sizeof(Buffer)),
      parked_(map()) {
  if (parked_ == nullptr) throw std::bad_alloc();
}

SlotArray::~SlotArray() { munmap(memory_ != nullptr ? memory_ : parked_.load(), bytes()); }

// A tree with reserved memory gets its pages at once. Hugepages would span many trees' arrays.
std::byte* SlotArray::map() const {
  const bool is_lazy = tree_.spec.is_elastic;
  void* const memory = mmap(nullptr, bytes(), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | (is_lazy ? 0 : MAP_POPULATE), -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  if (is_lazy) madvise(memory, bytes(), MADV_NOHUGEPAGE);
  return static_cast<std::byte*>(memory);
}

void SlotArray::construct(uint32_t first, uint32_t end) {
  if (memory_ == nullptr) {
    memory_ = parked_.exchange(nullptr, std::memory_order_acq_rel);
    next_ = first;
  }
  for (; constructed_ != size() && wire::precedes(next_, end); ++constructed_, ++next_) {
    // New pages are zero, and a slot that is released leaves its words and places so.
    auto* const words = reinterpret_cast<uint64_t*>(address_of(next_) + sizeof(Slot));
    const std::span early(reinterpret_cast<Buffer*>(words + words_), places_);
    new (address_of(next_)) Slot(tree_.below, words, early);
  }
}

void SlotArray::park() {
  if (memory_ == nullptr) return;
  constructed_ = 0;
  parked_.store(std::exchange(memory_, nullptr), std::memory_order_release);
  parkings_.add();
}

void SlotArray::trim(Time now) {
  const uint64_t parkings = parkings_.get();
  if (std::exchange(parkings_seen_, parkings) != parkings) trim_at_ = now + kParkedForTrim;
  if (now < trim_at_) return;
  trim_at_ = kNever;
  std::byte* used = parked_.load(std::memory_order_relaxed);
  std::byte* const fresh = used != nullptr ? map() : nullptr;
  if (fresh == nullptr) return;
  munmap(parked_.compare_exchange_strong(used, fresh) ? used : fresh, bytes());
}

}  // namespace weir::aggregate
