#include "nic/protocol/membership/striper.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "nic/protocol/balance/cost.hpp"

namespace weir::host {
namespace {

constexpr size_t slot_of_rank_tree(size_t index) { return wire::kMaxTrees - 1 - index; }

// Fewer than 64 chunks would time the latency.
constexpr uint64_t probe_chunks(uint64_t chunks) {
  return std::max(chunks / 64, std::min<uint64_t>(chunks / 4, 64));
}

}  // namespace

void Striper::start(Transfer& transfer, wire::Epoch epoch, Time now) {
  transfer.stripe = ++last_stripe_;
  for (const auto& [tree, first_chunk, end_chunk, portion] : stripes_of(transfer.operation)) {
    tree->enqueue({&transfer, first_chunk, end_chunk - first_chunk, portion}, epoch, now);
  }
  const uint32_t chunks = plan_chunks(transfer.operation);
  if (segmenter_.takes(transfer.operation, chunks)) segmenter_.start(transfer, chunks, epoch, now);
}

void Striper::on_results(Tree& tree, const Report::Run& run) {
  tree.on_results(run, clocks.start_of(run.call, world_, run.at));
  if (may_split()) timer_.on_results(run.call, run.results, run.flags, tree.is_rank_tree(), run.at);
}

void Striper::on_complete(const Transfer& transfer, Time now) {
  if (transfer.stripe == 0 || !may_split()) return;
  timer_.on_complete(transfer.call(),
                     transfer.stripe > split_since_ && is_timed(transfer.operation), now);
}

bool Striper::is_timed(const Operation& operation) const {
  return !operation.quorum &&
         wire::chunk_count(operation.call, world_) >= rules_.least_timed_chunks;
}

uint64_t Striper::most_unreleased_bytes(const Operation& operation) {
  const auto windows_of = [&](const Tree& tree) {
    const wire::TreeParams& params = tree.membership.admit().params;
    return uint64_t{params.lanes} * params.window * (operation.quorum ? 2 : 1);
  };
  uint64_t chunks = 0;
  if (const uint32_t planned = plan_chunks(operation); segmenter_.takes(operation, planned)) {
    for (const Tree& tree : trees_.current()->trees) chunks += uses(tree) ? windows_of(tree) : 0;
    chunks = std::min<uint64_t>(chunks, planned);
  }
  for (const Stripe& stripe : stripes_of(operation)) {
    chunks += std::min<uint64_t>(stripe.end_chunk - stripe.first_chunk, windows_of(*stripe.tree));
  }
  return chunks * chunk_span(operation.call);
}

uint32_t Striper::plan_chunks(const Operation& operation) const {
  if (!uses_plan_) return 0;
  // A quorum does without a slow rank, and so should not need its aggregator.
  const uint64_t share = operation.quorum ? SplitSearch::kWhole : plan_share();
  const uint64_t chunks = wire::chunk_count(operation.call, world_);
  if (is_probing() && is_timed(operation))
    return static_cast<uint32_t>(chunks - probe_chunks(chunks));
  return static_cast<uint32_t>(std::max<uint64_t>(chunks * share / SplitSearch::kWhole, 1));
}

const std::vector<Striper::Stripe>& Striper::stripes_of(const Operation& operation) {
  const uint64_t chunks = wire::chunk_count(operation.call, world_);
  stripes_.clear();
  uint32_t done = plan_chunks(operation);
  if (uses_plan_ && !segmenter_.takes(operation, done)) add_plan_stripes(operation, done);
  const Portion portion{.keeps_step = !is_probing()};
  for (size_t left = rank_trees_.size(); done != chunks; --left) {
    const auto end = static_cast<uint32_t>(done + (chunks - done + left - 1) / left);
    stripes_.push_back(
        {&trees_.rank_trees[rank_trees_[rank_trees_.size() - left]], done, end, portion});
    done = end;
  }
  return stripes_;
}

// A tree with several parts carries them one after another.
void Striper::add_plan_stripes(const Operation& operation, uint32_t chunks) {
  Plan& plan = *trees_.current();
  split(operation.call, chunks, balancer_, plan.parts, ranges_);
  std::array<uint32_t, wire::kMaxTrees> all{};
  std::array<uint32_t, wire::kMaxTrees> done{};
  for (const auto& [tree, first_chunk, end_chunk] : ranges_) all[tree] += end_chunk - first_chunk;
  for (const auto& [tree, first_chunk, end_chunk] : ranges_) {
    const double begin = done[tree];
    const double end = done[tree] += end_chunk - first_chunk;
    stripes_.push_back(
        {&plan.trees[tree], first_chunk, end_chunk, {begin / all[tree], end / all[tree]}});
  }
}

bool Striper::may_split() const {
  return uses_plan_ && !rank_trees_.empty() && trees_.may_split &&
         !trees_.current()->has_fixed_shares();
}

uint32_t Striper::plan_share() const {
  return may_split() ? search_.share() : uses_plan_ ? SplitSearch::kWhole : 0;
}

Tree& Striper::lead() {
  return uses_plan_ ? trees_.current()->trees[balancer_.lead()]
                    : trees_.rank_trees[rank_trees_.front()];
}

bool Striper::uses(const Tree& tree) const {
  if (!tree.is_rank_tree()) return uses_plan_ && balancer_.shares()[tree.membership.tree()] != 0;
  return (may_split() || !uses_plan_) &&
         std::ranges::binary_search(rank_trees_, tree.membership.tree());
}

double Striper::share_of(const Tree& tree) const {
  if (!uses(tree)) return 0;
  const double plans = static_cast<double>(plan_share()) / SplitSearch::kWhole;
  if (tree.is_rank_tree()) return (1 - plans) / static_cast<double>(rank_trees_.size());
  const std::vector<uint32_t>& shares = balancer_.shares();
  return plans * shares[tree.membership.tree()] /
         std::accumulate(shares.begin(), shares.end(), 0.0);
}

void Striper::reset_shares() {
  std::vector<uint32_t> planned;
  for (const Tree& tree : trees_.current()->trees) planned.push_back(tree.planned_share());
  uses_plan_ = !planned.empty();
  rank_trees_.clear();  // Before a failover, ranks may have applied different syncs.
  balancer_.reset(planned);
  segmenter_.reset();
  restart_search();
}

void Striper::restart_search() {
  search_ = {};
  timer_ = CallTimer(rules_.least_timed, trees_.rank_trees.size());
  split_since_ = last_stripe_;
}

void Striper::propose(std::span<int32_t> costs, Balance balance, Time now) {
  outcomes_at_proposal_ = segmenter_.outcomes();
  std::ranges::fill(costs, kUnusable);
  const int32_t sample = timer_.cost(search_);
  for (size_t index = 0; index < trees_.rank_trees.size(); ++index) {
    if (trees_.rank_trees[index].is_usable(now)) costs[slot_of_rank_tree(index)] = sample;
  }
  std::ranges::transform(trees_.current()->trees, costs.begin(),
                         [&](Tree& each) { return each.take_cost(balance, now); });
}

void Striper::apply(std::span<const int32_t> costs, uint8_t fallback) {
  const size_t planned = trees_.current()->trees.size();
  const bool could_split = may_split();
  rank_trees_.clear();
  // A rank's tree is usable only once every rank has the roster.
  for (size_t index = 0; index < trees_.rank_trees.size(); ++index) {
    const size_t slot = slot_of_rank_tree(index);
    if (slot >= planned && costs[slot] != kUnusable) rank_trees_.push_back(index);
  }
  uses_plan_ =
      std::ranges::any_of(costs.first(planned), [](int32_t cost) { return cost != kUnusable; });
  if (!uses_plan_ && rank_trees_.empty()) {
    if (is_rank_label(fallback)) rank_trees_.push_back(index_of_rank_label(fallback));
    uses_plan_ = rank_trees_.empty();
  }
  if (!uses_plan_) return;

  const size_t in_use = balancer_.trees_in_use();
  const size_t last_resort =
      index_in_plan(fallback) < planned ? index_in_plan(fallback) : balancer_.lead();
  // Segments may have brought newer costs.
  if (!balancer_.choose_trees(costs, last_resort) && segmenter_.outcomes() == outcomes_at_proposal_)
    balancer_.follow(costs.first(planned));
  if (!could_split || balancer_.trees_in_use() != in_use) {
    restart_search();
  } else if (may_split()) {
    const auto sample = CallTimer::sample_in(costs[slot_of_rank_tree(rank_trees_.front())]);
    if (!sample) return;
    timer_.restart(search_.take(*sample));
    split_since_ = last_stripe_;
  }
}

}  // namespace weir::host
