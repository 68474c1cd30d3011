// Some of the members below an aggregator, as a bit for each.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "dataplane/aggregate/tree_spec.hpp"

namespace weir::aggregate {

class MemberSet {
 public:
  static constexpr size_t words_for(Members below) { return (below.count + 63U) / 64; }

  // `words` must be zero, and must outlive the set.
  MemberSet(Members below, uint64_t* words) : words_(words), below_(below) {}

  uint16_t size() const { return size_; }
  bool has(uint16_t member) const {
    const uint32_t bit = member - below_.first;
    return (words_[bit / 64] >> bit % 64 & 1) != 0;
  }
  uint32_t count(Members members) const {
    if (members.count == 1) return has(members.first) ? 1 : 0;
    uint32_t count = 0;
    for_each_word(members,
                  [&](uint64_t word, uint64_t mask) { count += std::popcount(word & mask); });
    return count;
  }

  void insert(Members members) {
    for_each_word(members, [&](uint64_t& word, uint64_t mask) {
      size_ += members.count == 1 ? (word & mask) == 0 : std::popcount(mask & ~word);
      word |= mask;
    });
  }
  void assign(const MemberSet& other) {
    std::copy_n(other.words_, words_for(below_), words_);
    size_ = other.size_;
  }
  void clear() {
    if (size_ != 0) std::fill_n(words_, words_for(below_), 0);
    size_ = 0;
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (uint32_t index = 0; size_ != 0 && index < words_for(below_); ++index) {
      for (uint64_t word = words_[index]; word != 0; word &= word - 1) {
        visit(static_cast<uint16_t>(below_.first + index * 64 + std::countr_zero(word)));
      }
    }
  }

 private:
  // Visits each word that the members touch, with their mask in it.
  template <typename Visit>
  void for_each_word(Members members, Visit visit) const {
    const uint32_t end = members.end() - below_.first;
    for (uint32_t first = members.first - below_.first; first < end;) {
      const uint32_t count = std::min(end - first, 64 - first % 64);
      visit(words_[first / 64], ~uint64_t{0} >> (64 - count) << first % 64);
      first += count;
    }
  }

  uint64_t* words_;
  Members below_;
  uint16_t size_ = 0;
};

}  // namespace weir::aggregate
