#include "tests/sim/rounding.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace weir::sim {
namespace {

namespace reference = reduce::reference;

// `of_rank` gives a leaf's value, and `combine` an aggregator's from its children's and their
// sizes.
template <typename OfRank, typename Combine>
auto fold(const Branch& branch, uint32_t& weight, OfRank of_rank, Combine combine)
    -> decltype(of_rank(0)) {
  weight = branch.is_rank() ? 1 : 0;
  if (branch.is_rank()) return of_rank(branch.rank);
  std::vector<decltype(of_rank(0))> values;
  std::vector<uint32_t> weights;
  for (const Branch& child : branch.children) {
    values.push_back(fold(child, weights.emplace_back(), of_rank, combine));
    weight += weights.back();
  }
  return combine(values, weights);
}

std::vector<double> block_at(const wire::Call& call, const Tensor& tensor, size_t first) {
  std::vector<double> values;
  for (size_t at = first; at < std::min<size_t>(first + wire::kBlockElements, call.count); ++at) {
    values.push_back(reference::decode(call.dtype, tensor[at]));
  }
  return values;
}

Tensor reduce_blocks(const Branch& tree, const wire::Call& call,
                     const std::vector<Tensor>& inputs) {
  Tensor result;
  for (uint32_t weight = 0; result.size() < call.count;) {
    const reference::Block block = fold(
        tree, weight,
        [&](size_t rank) {
          return reference::encode_block(block_at(call, inputs[rank], result.size()));
        },
        [&](const auto& blocks, const auto& weights) {
          return reference::reduce(call.op, blocks, weights);
        });
    for (size_t i = 0; i < wire::kBlockElements && result.size() < call.count; ++i) {
      result.push_back(reference::encode(call.dtype, reference::decode(block, i)));
    }
  }
  return result;
}

reference::Bits convert(reference::Bits bits, wire::Dtype from, wire::Dtype to) {
  return from == to ? bits : reference::encode(to, reference::decode(from, bits));
}

}  // namespace

Tensor reduce_along(const Branch& tree, const wire::Call& call, const std::vector<Tensor>& inputs) {
  if (call.encoding == wire::Encoding::kInt8) return reduce_blocks(tree, call, inputs);
  const wire::Dtype sent = payload_dtype(call);
  Tensor result;
  for (uint32_t weight = 0; result.size() < call.count;) {
    const reference::Bits bits = fold(
        tree, weight,
        [&](size_t rank) { return convert(inputs[rank][result.size()], call.dtype, sent); },
        [&](const auto& values, const auto& weights) {
          return reference::reduce(sent, call.op, values, weights);
        });
    result.push_back(convert(bits, sent, call.dtype));
  }
  return result;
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
