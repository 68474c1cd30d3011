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

// Follows each tree's Admit.
struct TreeTail {
  Ipv4 parent_address;
  uint16_t parent_port;
  uint16_t share;
};

}  // namespace

std::vector<PlanPage> to_pages(const RankPlan& plan, uint8_t wire_version) {
  std::vector<std::byte> text;
  append(text, Counts{static_cast<uint32_t>(plan.trees.size()),
                      static_cast<uint32_t>(plan.parts.size())});
  for (const RankPlan::Tree& tree : plan.trees) {
    std::ranges::copy(encode(tree.admit, wire_version).bytes(), std::back_inserter(text));
    append(text, TreeTail{tree.parent_address, tree.parent_port, tree.share});
  }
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

  const size_t admit_bytes = encode(Admit{}, kVersion).bytes().size();
  const size_t tree_bytes = admit_bytes + sizeof(TreeTail);
  if (counts.trees == 0 || counts.trees > kMaxTrees || counts.parts > kMaxParts ||
      rest.size() < counts.trees * tree_bytes + counts.parts * sizeof(RankPlan::Part)) {
    return std::nullopt;
  }

  RankPlan plan;
  for (; plan.trees.size() < counts.trees; rest = rest.subspan(tree_bytes)) {
    const auto admit = parse<Admit>(rest);
    if (!admit) return std::nullopt;
    const auto tail = load<TreeTail>(&rest[admit_bytes]);
    plan.trees.push_back({*admit, tail.parent_address, tail.parent_port, tail.share});
  }
  for (; plan.parts.size() < counts.parts; rest = rest.subspan(sizeof(RankPlan::Part))) {
    const auto part = load<RankPlan::Part>(rest.data());
    if (part.tree >= counts.trees || part.bytes > kMaxCount) return std::nullopt;
    plan.parts.push_back(part);
  }
  return plan;
}

}  // namespace weir::wire
