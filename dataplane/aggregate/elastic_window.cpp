#include "dataplane/aggregate/elastic_window.hpp"

#include <algorithm>

#include "dataplane/aggregate/size_class.hpp"

namespace weir::aggregate {
namespace {

// Shares leave one part in so many free, for the first packets of jobs that wake up.
constexpr int64_t kPartsPerHeadroom = 8;
// A lane that grows borrows up to so many buffers ahead, so that cores seldom write to the pool.
constexpr uint64_t kMostAhead = 32;
constexpr auto kRelaxed = std::memory_order_relaxed;

}  // namespace

ElasticWindow::ElasticWindow(const TreeSpec& tree, SharedPool& pool)
    : pool_(pool),
      unit_(tree.buffers_per_chunk()),
      longest_(tree.params.window),
      buffer_bytes_(SizeClass(tree.params.chunk_bytes, pool.max_chunk_bytes).buffer_bytes),
      buffers_(unit_) {
  size_.set(longest_);
}

ElasticWindow::Limits ElasticWindow::limits() const {
  const auto with_loan = [&](int64_t bytes) {
    return unit_ + static_cast<uint64_t>(std::max<int64_t>(bytes, 0) / buffer_bytes_);
  };
  const auto own = static_cast<int64_t>(borrowed_bytes());
  Limits least;
  for (const SharedPool* pool = &pool_; pool != nullptr; pool = pool->parent) {
    const int64_t unreserved = pool->unreserved_bytes.load(kRelaxed);
    const int64_t headroom = unreserved / kPartsPerHeadroom;
    const int64_t free = pool->free_bytes.load(kRelaxed);
    const int64_t borrowers = pool->borrowers.load(kRelaxed) + (own == 0 ? 1 : 0);
    // Earlier borrowers may not have repaid yet, so leave half of what is free to later ones.
    const int64_t share =
        std::min((unreserved - headroom) / borrowers, own + std::min(free, free / 2));
    least = {std::min(least.share, with_loan(share)),
             std::min(least.most, with_loan(std::max(share, (own + free - headroom) / 2)))};
  }
  return least;
}

bool ElasticWindow::borrow(uint64_t buffers) {
  const uint64_t most = limit();
  if (buffers > most) return false;
  const uint64_t ahead = std::min(buffers_ + std::min(buffers_, kMostAhead), longest_ * unit_);
  resize(std::max(buffers, std::min(ahead, most)));
  return buffers <= buffers_;
}

// A share is promised without a loan, so that a job of small calls holds nothing, and still starts
// a large one at full speed. Anything above the share is borrowed first. Otherwise all lanes would
// promise the same free memory.
void ElasticWindow::review(uint64_t buffers_in_use, uint64_t demand) {
  const auto [share, most] = limits();
  const uint64_t wanted = std::min(demand, longest_) * unit_;
  const uint64_t promised = std::max(share, std::min(wanted, most));
  // Chunks that were sent under the last window are still on their way.
  const uint64_t expected = std::max(promised, std::min(size() * unit_, buffers_));
  resize(std::max(buffers_in_use, std::min(wanted, expected)));
  size_.set(std::min(promised / unit_, longest_));
}

void ElasticWindow::resize(uint64_t buffers) {
  int64_t change = static_cast<int64_t>(std::max(buffers, unit_)) - static_cast<int64_t>(buffers_);
  if (change > 0) change = take_from(&pool_, change);
  if (change == 0) return;
  const bool had_loan = buffers_ != unit_;
  buffers_ += change;
  borrowed_bytes_.set((buffers_ - unit_) * buffer_bytes_);
  for (SharedPool* pool = &pool_; pool != nullptr; pool = pool->parent) {
    if (change < 0) pool->free_bytes.fetch_sub(change * buffer_bytes_, kRelaxed);
    if (!had_loan) pool->borrowers.fetch_add(1, kRelaxed);
    if (buffers_ == unit_) pool->borrowers.fetch_sub(1, kRelaxed);
  }
}

// Returns how many buffers it took, from the pool and from its parent alike.
int64_t ElasticWindow::take_from(SharedPool* pool, int64_t wanted) const {
  if (pool == nullptr) return wanted;
  int64_t free = pool->free_bytes.load(kRelaxed);
  int64_t taken = 0;
  do {
    taken = std::min(wanted, free / buffer_bytes_);
    if (taken <= 0) return 0;
  } while (!pool->free_bytes.compare_exchange_weak(free, free - taken * buffer_bytes_, kRelaxed));
  const int64_t kept = take_from(pool->parent, taken);
  if (kept != taken) pool->free_bytes.fetch_add((taken - kept) * buffer_bytes_, kRelaxed);
  return kept;
}

}  // namespace weir::aggregate
