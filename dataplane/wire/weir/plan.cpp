#include "dataplane/wire/weir/plan.hpp"

#include <algorithm>

namespace weir::wire {
namespace {

struct Counts {
  uint32_t trees;
  uint32_t parts;
};

template <typename T>
void append(std::vector<std::byte>& text, const T& value) {
  std::ranges::copy(bytes_of(value), std::back_inserter(text));
}

template <typename T>
bool take(Bytes& text, std::vector<T>& values, uint32_t count) {
  if (text.size() < count * sizeof(T)) return false;
  for (; values.size() < count; text = text.subspan(sizeof(T)))
    values.push_back(load<T>(text.data()));
  return true;
}

}  // namespace

std::vector<PlanPage> to_pages(const RankPlan& plan) {
  std::vector<std::byte> text;
  append(text, Counts{static_cast<uint32_t>(plan.trees.size()),
                      static_cast<uint32_t>(plan.parts.size())});
  for (const RankPlan::Tree& tree : plan.trees) append(text, tree);
  for (const RankPlan::Part& part : plan.parts) append(text, part);

  constexpr size_t kPageBytes = sizeof(PlanPage::bytes);
  std::vector<PlanPage> pages((text.size() + kPageBytes - 1) / kPageBytes);
  text.resize(pages.size() * kPageBytes);
  for (size_t index = 0; index < pages.size(); ++index) {
    pages[index].page = static_cast<uint16_t>(index);
    pages[index].pages = static_cast<uint16_t>(pages.size());
    std::memcpy(pages[index].bytes.data(), &text[index * kPageBytes], kPageBytes);
  }
  return pages;
}

std::optional<RankPlan> from_pages(const std::vector<PlanPage>& pages) {
  if (pages.empty()) return std::nullopt;
  std::vector<std::byte> text;
  for (const PlanPage& page : pages) append(text, page.bytes);
  const auto counts = load<Counts>(text.data());
  Bytes rest = Bytes(text).subspan(sizeof counts);

  RankPlan plan;
  if (counts.trees == 0 || counts.trees > kMaxTrees || counts.parts > kMaxParts ||
      !take(rest, plan.trees, counts.trees) || !take(rest, plan.parts, counts.parts)) {
    return std::nullopt;
  }
  const auto is_sound = [&](const RankPlan::Part& part) {
    return part.tree < counts.trees && part.bytes <= kMaxCount;
  };
  if (!std::ranges::all_of(plan.parts, is_sound)) return std::nullopt;
  return plan;
}

}  // namespace weir::wire
