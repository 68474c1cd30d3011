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

// From wire version 2 on, one for each tree follows the parts.
struct RankRole {
  uint8_t needs_ranks;
  uint8_t is_parent_a_rank;
  uint16_t parent_rank;
  uint16_t children;  // Of this rank's own aggregator. Unless that is 0, its part follows.
  uint16_t members;
};

template <typename T>
bool take(Bytes& rest, T& value) {
  if (rest.size() < sizeof value) return false;
  value = load<T>(rest.data());
  rest = rest.subspan(sizeof value);
  return true;
}

void append_rank_role(std::vector<std::byte>& text, const RankPlan& plan, uint16_t index) {
  const RankPlan::Tree& tree = plan.trees[index];
  RankRole role{tree.needs_ranks, tree.parent_rank.has_value(), tree.parent_rank.value_or(0), 0, 0};
  const auto own = std::ranges::find(plan.aggregators, index, &RankPlan::Aggregator::tree);
  if (own == plan.aggregators.end()) return append(text, role);
  role.children = static_cast<uint16_t>(own->children.size());
  role.members = static_cast<uint16_t>(own->ranks.size());
  append(text, role);
  append(text, own->parent);
  for (const RankPlan::Aggregator::Child& child : own->children) append(text, child);
  for (const uint16_t rank : own->ranks) append(text, rank);
}

// The aggregator checks its part when it installs it.
bool take_rank_role(Bytes& rest, RankPlan& plan, uint16_t index) {
  RankRole role{};
  if (!take(rest, role)) return false;
  plan.trees[index].needs_ranks = role.needs_ranks != 0;
  if (role.is_parent_a_rank != 0) plan.trees[index].parent_rank = role.parent_rank;
  if (role.children == 0) return true;
  RankPlan::Aggregator& own = plan.aggregators.emplace_back();
  own.tree = index;
  own.children.resize(role.children);
  own.ranks.resize(role.members);
  const auto take_next = [&](auto& value) { return take(rest, value); };
  return take(rest, own.parent) && std::ranges::all_of(own.children, take_next) &&
         std::ranges::all_of(own.ranks, take_next);
}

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
  for (size_t index = 0; wire_version > 1 && index < plan.trees.size(); ++index) {
    append_rank_role(text, plan, static_cast<uint16_t>(index));
  }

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
  for (uint32_t index = 0; index < counts.trees; ++index) {
    if (!take_rank_role(rest, plan, static_cast<uint16_t>(index))) return std::nullopt;
  }
  return plan;
}

}  // namespace weir::wire
