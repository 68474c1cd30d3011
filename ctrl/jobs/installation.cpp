#include "ctrl/jobs/installation.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "ctrl/jobs/window_budget.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::jobs {
namespace {

constexpr size_t kMaxNoteBytes = 1 << 20;

bool has_each_rank_once(std::vector<uint16_t> ranks) {
  std::ranges::sort(ranks);
  return !ranks.empty() && ranks.size() <= wire::kMaxRanks && ranks.back() == ranks.size() - 1 &&
         std::ranges::adjacent_find(ranks) == ranks.end();
}

std::string fault_in_children(const Installation& tree) {
  if (tree.children.empty()) return "it has no children";
  std::set<uint64_t> nonces = {0};
  if (tree.parent && !nonces.insert(tree.parent->nonce).second) return "its parent has no nonce";
  uint32_t next = tree.parent ? tree.children.front().members.first : 0;
  for (const Installation::Child& child : tree.children) {
    const bool is_sized = child.is_aggregator ? child.members.count >= 1 : child.members.count == 1;
    if (child.members.first != next || !is_sized)
      return "its children's members are not consecutive";
    if (!nonces.insert(child.nonce).second) return "each child needs a nonce of its own";
    next = child.members.end();
  }
  if (tree.parent ? next > tree.ranks.size() : next != tree.ranks.size()) {
    return fmt::format("its children's members end at {}, of {} ranks", next, tree.ranks.size());
  }
  return {};
}

}  // namespace

std::string find_fault(const Installation& installation, uint32_t max_chunk_bytes, uint16_t lanes) {
  const wire::TreeParams& params = installation.params;
  if (params.key == 0) return "it has no key";
  if (!wire::is_served(params.version)) {
    return fmt::format("it has wire version {}, and the switch serves versions {} to {}",
                       params.version, wire::kOldestVersion, wire::kVersion);
  }
  if (const wire::Features unknown = params.features & ~wire::kAllFeatures) {
    return fmt::format("the switch lacks its features {:#x}", unknown);
  }
  if (installation.note.size() > kMaxNoteBytes)
    return fmt::format("its note is over {} bytes", kMaxNoteBytes);
  if (params.chunk_bytes < wire::kMinChunkBytes || params.chunk_bytes > max_chunk_bytes ||
      params.chunk_bytes % wire::kChunkMultiple != 0) {
    return fmt::format("chunks of {} bytes are not a multiple of {} from {} to {}",
                       params.chunk_bytes, wire::kChunkMultiple, wire::kMinChunkBytes,
                       max_chunk_bytes);
  }
  if (!std::has_single_bit(params.window) || params.window > wire::kMaxAckedWindow) {
    return fmt::format("a window of {} is not a power of two up to {}", params.window,
                       wire::kMaxAckedWindow);
  }
  if (params.lanes == 0 || params.lanes > lanes) {
    return fmt::format("it has {} lanes, and the switch has {}", params.lanes, lanes);
  }
  if (!has_each_rank_once(installation.ranks)) return "its ranks are not each of 0 to N-1, once";
  if (installation.memory != aggregate::Memory::kReserved &&
      (!installation.parent || params.reproducible)) {
    return "a root, and every aggregator of a reproducible job, needs reserved memory";
  }
  if (installation.is_elastic &&
      (installation.memory != aggregate::Memory::kReserved || !can_be_elastic(params))) {
    return fmt::format(
        "an elastic tree needs reserved memory, wire version 2, quorums and a window up to {}",
        wire::kMaxWindow);
  }
  return fault_in_children(installation);
}

}  // namespace weir::jobs
