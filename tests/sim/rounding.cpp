#include "tests/sim/rounding.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace weir::sim {
namespace {

namespace reference = reduce::reference;

// `of_rank` gives a leaf's values, and `combine` one of an aggregator's from its children's and
// their sizes.
template <typename OfRank, typename Combine>
auto fold(const Branch& branch, OfRank of_rank, Combine combine) -> decltype(of_rank(0)) {
  if (branch.is_rank()) return of_rank(branch.rank);
  std::vector<decltype(of_rank(0))> children;
  std::vector<uint32_t> weights;
  for (const Branch& child : branch.children) {
    children.push_back(fold(child, of_rank, combine));
    weights.push_back(static_cast<uint32_t>(child.ranks().size()));
  }
  auto& result = children.front();
  decltype(of_rank(0)) values(children.size());
  for (size_t at = 0; at < result.size(); ++at) {
    for (size_t child = 0; child < children.size(); ++child) values[child] = children[child][at];
    result[at] = combine(values, weights);
  }
  return std::move(result);
}

std::vector<double> block_at(const wire::Call& call, const Tensor& tensor, size_t first) {
  std::vector<double> values;
  values.reserve(wire::kBlockElements);
  for (size_t at = first; at < std::min<size_t>(first + wire::kBlockElements, call.count); ++at) {
    values.push_back(reference::decode(call.dtype, tensor[at]));
  }
  return values;
}

Tensor reduce_blocks(const Branch& tree, const wire::Call& call,
                     const std::vector<Tensor>& inputs) {
  const auto blocks_of = [&](size_t rank) {
    std::vector<reference::Block> blocks;
    for (size_t first = 0; first < call.count; first += wire::kBlockElements) {
      blocks.push_back(reference::encode_block(block_at(call, inputs[rank], first)));
    }
    return blocks;
  };
  const auto blocks = fold(tree, blocks_of, [&](const auto& each, const auto& weights) {
    return reference::reduce(call.op, each, weights);
  });
  Tensor result(call.count);
  for (size_t at = 0; at < call.count; ++at) {
    result[at] = reference::encode(call.dtype, reference::decode(blocks[at / wire::kBlockElements],
                                                                 at % wire::kBlockElements));
  }
  return result;
}

Tensor convert(Tensor tensor, wire::Dtype from, wire::Dtype to) {
  if (from == to) return tensor;
  for (reference::Bits& bits : tensor) bits = reference::encode(to, reference::decode(from, bits));
  return tensor;
}

}  // namespace

Tensor reduce_along(const Branch& tree, const wire::Call& call, const std::vector<Tensor>& inputs) {
  if (call.encoding == wire::Encoding::kInt8) return reduce_blocks(tree, call, inputs);
  const wire::Dtype sent = payload_dtype(call);
  Tensor sums = fold(
      tree, [&](size_t rank) { return convert(inputs[rank], call.dtype, sent); },
      [&](const auto& values, const auto& weights) {
        return reference::reduce(sent, call.op, values, weights);
      });
  return convert(std::move(sums), sent, call.dtype);
}

// Each addition rounds, except that a half or a block rounds only at the rank and at each of up to
// three aggregators. The reference has its own errors.
std::vector<double> tolerances_for(const wire::Call& call, const std::vector<Tensor>& inputs) {
  const auto ranks = static_cast<double>(inputs.size());
  const std::array errors = {2 * (ranks + 3) * 0x1p-24, 2 * (ranks + 3) * 0x1p-53, 4.1 * 0x1p-11,
                             4.1 * 0x1p-8};
  const double of_element = errors.at(static_cast<size_t>(payload_dtype(call)));
  const double of_block = call.encoding == wire::Encoding::kInt8 ? 4.1 / 254 : 0;
  std::vector<double> tolerances(call.count);
  for (const Tensor& input : inputs) {
    for (size_t first = 0; first < call.count; first += wire::kBlockElements) {
      const std::vector<double> values = block_at(call, input, first);
      const double largest =
          std::abs(std::ranges::max(values, {}, [](double value) { return std::abs(value); }));
      for (size_t i = 0; i < values.size(); ++i) {
        tolerances[first + i] += (std::abs(values[i]) * of_element + largest * of_block) /
                                 (call.op == wire::Op::kAvg ? ranks : 1);
      }
    }
  }
  return tolerances;
}

}  // namespace weir::sim
