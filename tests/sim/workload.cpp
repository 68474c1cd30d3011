#include "tests/sim/workload.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tests/dataplane/reduce/reference.hpp"
#include "tests/sim/rounding.hpp"

namespace weir::sim {
namespace {

namespace reference = reduce::reference;
using wire::Collective;
using wire::Dtype;
using wire::Op;

constexpr size_t kGuardBytes = 16;

}  // namespace

size_t first_difference(wire::Bytes a, wire::Bytes b) {
  if (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0) return a.size();
  return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

Workload::Workload(uint16_t world, bool reproducible, Random random)
    : world_(world),
      reproducible_(reproducible),
      random_(random),
      formats_(random.fork()),
      initial_(world),
      model_(world) {}

// At any alignment, with guards on both sides, and all of it random.
Workload::Region Workload::allocate(size_t bytes) {
  const size_t start = initial_[0].size();
  const Region region{start + kGuardBytes + random_.below(8U), bytes};
  const size_t end = (region.offset + bytes + kGuardBytes + 7) / 8 * 8;
  for (uint16_t rank = 0; rank < world_; ++rank) {
    Memory& memory = initial_[rank];
    memory.resize(end);
    for (size_t at = start; at < end; at += 8)
      wire::store(&memory[at], random_.next() * (2 * variant_ + 1));
    model_[rank].resize(end);
    std::memcpy(&model_[rank][start], &memory[start], end - start);
  }
  return region;
}

bool Workload::rounds_freely(const wire::Call& call) const {
  const bool rounds = grouping_ || call.encoding != wire::Encoding::kNative;
  return rounds && !reproducible_ && reduces(call.collective) && wire::is_float(call.dtype) &&
         (call.op == Op::kSum || call.op == Op::kAvg);
}

double Workload::random_whole(uint32_t most) {
  const uint32_t values = 2 * most + 1;
  return static_cast<double>((random_.below(values) + variant_) % values) - most;
}

// Only a reproducible job has one right answer for floats that round.
uint64_t Workload::random_element(const wire::Call& call) {
  const double whole = random_whole(127);
  if (reproducible_) {
    if (random_.chance(0.02)) return random_.next();
    return reference::encode(call.dtype, whole / 7 * (1 << random_.below(16)) / 1024);
  }
  if (rounds_freely(call)) {
    return reference::encode(call.dtype, whole / 7 * (1 << random_.below(4)));
  }
  if (call.op != Op::kProd) return reference::encode(call.dtype, whole);
  const double factor = random_.chance(4.0 / world_) ? random_.pick({0.5, 2.0}) : 1;
  return reference::encode(call.dtype, std::copysign(factor, whole));
}

void Workload::fill(Region region, const wire::Call& call, bool is_small, bool is_sparse) {
  fill_floats(region, call, is_small);
  // Small values are for quorums, whose absent ranks add no zero. A negative one would show that.
  if (is_sparse) make_sparse(region, call, !is_small);
}

void Workload::fill_floats(Region region, const wire::Call& call, bool is_small) {
  if (!wire::is_float(call.dtype) || !reduces(call.collective)) return;
  const size_t size = wire::element_bytes(call.dtype);
  for (uint16_t rank = 0; rank < world_; ++rank) {
    for (size_t at = region.offset; at < region.offset + region.bytes; at += size) {
      const uint64_t bits =
          is_small ? reference::encode(call.dtype, random_whole(2)) : random_element(call);
      std::memcpy(&initial_[rank][at], &bits, size);
      std::memcpy(&model_[rank][at], &bits, size);
    }
  }
}

// Stretches of zeros, on all ranks or some. Negative ones must not pass for them.
void Workload::make_sparse(Region region, const wire::Call& call, bool allows_negative) {
  const size_t size = wire::element_bytes(call.dtype);
  const size_t count = region.bytes / size;
  for (int stretches = 3; stretches != 0; --stretches) {
    const size_t first = formats_.pick({size_t{0}, formats_.below(count + 1)});
    const size_t end = std::min(count, first + formats_.below(count * 3 / 2 + 1));
    const double odds = formats_.pick({1.0, 0.5});
    const double negative =
        allows_negative && is_float(call.dtype) ? formats_.pick({0., 0., .7}) : 0;
    for (uint16_t rank = 0; rank < world_; ++rank) {
      if (!formats_.chance(odds)) continue;
      const uint64_t bits = formats_.chance(negative) ? reference::encode(call.dtype, -0.0) : 0;
      for (size_t at = region.offset + first * size; at < region.offset + end * size; at += size) {
        std::memcpy(&initial_[rank][at], &bits, size);
        std::memcpy(&model_[rank][at], &bits, size);
      }
    }
  }
}

void Workload::add(wire::Call call, Placement placement, bool is_sparse) {
  Step& step = add_step(call, placement);
  if (!step.reads_earlier) fill(last_input_, step.call, false, is_sparse);
  if (rounds_freely(step.call)) unpredictable_.push_back(last_output_);
  predict(step);
}

Workload::Step& Workload::add_step(wire::Call call, Placement placement) {
  const size_t input_parts = call.collective == Collective::kReduceScatter ? world_ : 1;
  const size_t output_parts = call.collective == Collective::kAllgather ? world_ : 1;
  const Region earlier = random_.pick({last_input_, last_output_});
  if (placement == Placement::kReadsEarlier && std::ranges::count(unpredictable_, earlier) != 0) {
    placement = Placement::kWritesEarlier;
  }
  const bool reads_earlier = placement == Placement::kReadsEarlier;
  const bool writes_earlier = placement == Placement::kWritesEarlier;
  if (reads_earlier && !reproducible_ && wire::is_float(call.dtype)) {
    call.dtype = Dtype::kI32;
    call.encoding = wire::Encoding::kNative;
  }
  if (reads_earlier || writes_earlier) {
    const size_t parts = reads_earlier ? input_parts : output_parts;
    call.count = std::min(call.count, earlier.bytes / parts / wire::element_bytes(call.dtype));
  }

  const size_t bytes = call.count * wire::element_bytes(call.dtype);
  const bool in_place = placement == Placement::kInPlace;
  if (in_place) {
    last_input_ = last_output_ = allocate(bytes * input_parts * output_parts);
  } else {
    last_input_ = reads_earlier ? earlier : allocate(bytes * input_parts);
    last_output_ = writes_earlier ? earlier : allocate(bytes * output_parts);
  }
  if (!steps_.empty() && (reads_earlier || writes_earlier))
    std::erase(steps_.back().spent, earlier);

  Step& step = steps_.emplace_back(
      Step{.call = call, .reads_earlier = reads_earlier, .spent = {last_input_}});
  if (!in_place) step.spent.push_back(last_output_);
  for (uint16_t rank = 0; rank < world_; ++rank) {
    const size_t own_part = in_place ? rank * bytes : 0;
    step.buffers.push_back({last_input_.offset + (output_parts > 1 ? own_part : 0),
                            last_output_.offset + (input_parts > 1 ? own_part : 0)});
  }
  return step;
}

void Workload::add_with_quorum(const wire::Call& call, const wire::QuorumParams& params,
                               bool in_place, bool may_be_sparse) {
  Step& step = add_step(call, in_place ? Placement::kInPlace : Placement::kApart);
  fill(last_input_, call, true, may_be_sparse && formats_.chance(0.25));
  step.quorum = params;
  step.outputs.assign(world_, Memory(last_output_.bytes));
  if (params.ranks == 0) predict(step);
  unpredictable_.push_back(last_output_);
}

void Workload::may_compress(wire::Call& call) {
  const auto encoding = formats_.pick({wire::Encoding::kBf16, wire::Encoding::kInt8});
  if (formats_.chance(0.3)) return;
  if (can_encode(call, wire::Encoding::kInt8)) call.encoding = wire::Encoding::kInt8;
  if (can_encode(call, encoding)) call.encoding = encoding;
  // Its chunks cover twice as much, or nearly.
  if (call.encoding != wire::Encoding::kNative && call.dtype == Dtype::kF32) call.count *= 2;
}

void Workload::add_random(uint32_t chunk_bytes, uint32_t most_chunks) {
  wire::Call call{.collective = Collective{random_.below<uint8_t>(wire::kCollectiveNames.size())}};
  if (call.collective == Collective::kBarrier) {
    add(call);
    return;
  }
  call.dtype = Dtype{random_.below<uint8_t>(wire::kDtypeNames.size())};
  if (reduces(call.collective)) call.op = Op{random_.below<uint8_t>(wire::kOpNames.size())};
  if (has_root(call.collective)) call.root = random_.below(world_);

  const uint32_t chunk = chunk_bytes / wire::element_bytes(call.dtype);
  const uint32_t most = std::max(1U, most_chunks / (is_sharded(call.collective) ? world_ : 1));
  const uint32_t edge = chunk * random_.pick({1U, random_.between(1, most)});
  call.count = random_.pick({random_.pick({0U, 1U, 255U}), edge - 1 + random_.below(3U),
                             random_.below(chunk * most), random_.below(chunk * most)});
  may_compress(call);
  add(call, Placement{random_.below<uint8_t>(4)}, formats_.chance(0.25));
}

// Of one tensor, `offset` bytes into every rank's input.
Workload::Memory Workload::reduce(Step& step, size_t offset) const {
  const size_t size = wire::element_bytes(step.call.dtype);
  Memory result(step.call.count * size);
  std::vector<Tensor> inputs(world_, Tensor(step.call.count));
  for (uint16_t rank = 0; rank < world_; ++rank) {
    const std::byte* const input = model_[rank].data() + step.buffers[rank].send + offset;
    for (size_t at = 0; at < step.call.count; ++at) {
      std::memcpy(&inputs[rank][at], input + at * size, size);
    }
  }
  wire::Call call = step.call;
  if (rounds_freely(call)) {
    std::ranges::copy(tolerances_for(call, inputs), std::back_inserter(step.tolerances));
    call.encoding = wire::Encoding::kNative;
  }
  const bool is_grouped = grouping_ && reproducible_ && wire::is_float(call.dtype);
  const Tensor sums =
      reduce_along(is_grouped ? *grouping_ : Branch{.children = leaves(0, world_)}, call, inputs);
  for (size_t at = 0; at < sums.size(); ++at) std::memcpy(&result[at * size], &sums[at], size);
  return result;
}

void Workload::predict(Step& step) {
  const wire::Call& call = step.call;
  const size_t bytes = call.count * wire::element_bytes(call.dtype);
  Memory moved;
  for (uint16_t rank = 0; rank < world_ && !reduces(call.collective); ++rank) {
    if (call.collective == Collective::kBroadcast && rank != call.root) continue;
    const std::byte* input = model_[rank].data() + step.buffers[rank].send;
    moved.insert(moved.end(), input, input + bytes);
  }

  step.outputs.assign(world_, call.collective == Collective::kAllreduce ? reduce(step, 0) : moved);
  if (call.collective == Collective::kReduce) step.outputs[call.root] = reduce(step, 0);
  for (uint16_t rank = 0; rank < world_ && call.collective == Collective::kReduceScatter; ++rank) {
    step.outputs[rank] = reduce(step, rank * bytes);
  }
  for (uint16_t rank = 0; rank < world_; ++rank) {
    std::ranges::copy(step.outputs[rank], model_[rank].data() + step.buffers[rank].receive);
  }
}

void Workload::check_within_tolerance(size_t index, uint16_t rank, wire::Bytes actual) const {
  const Step& step = steps_[index];
  const wire::Call& call = step.call;
  if (call.collective == Collective::kAllreduce && !step.first_seen.empty()) {
    EXPECT_TRUE(first_difference(actual, step.first_seen) == actual.size())
        << "rank " << rank << " has other bits than an earlier rank in call " << index + 1;
    return;
  }
  step.first_seen.assign(actual.begin(), actual.end());
  const size_t size = wire::element_bytes(call.dtype);
  const auto value_at = [&](wire::Bytes bytes, size_t element) {
    reference::Bits bits = 0;
    std::memcpy(&bits, &bytes[element * size], size);
    return reference::decode(call.dtype, bits);
  };
  const size_t first = call.collective == Collective::kReduceScatter ? rank * call.count : 0;
  for (size_t element = 0; element < actual.size() / size; ++element) {
    const double got = value_at(actual, element);
    const double expected = value_at(step.outputs[rank], element);
    const double tolerance = step.tolerances[first + element];
    // Zeros add up to the same sign in any order. A block has no negative zero.
    const bool has_sign = tolerance == 0 && call.encoding != wire::Encoding::kInt8;
    if (std::abs(got - expected) <= tolerance &&
        (!has_sign || std::signbit(got) == std::signbit(expected))) {
      continue;
    }
    FAIL() << "rank " << rank << " has a wrong result in element " << element << " of call "
           << index + 1 << ", " << describe(call) << ": " << got << " for " << expected;
  }
}

void Workload::check_output(size_t step, uint16_t rank, wire::Bytes memory) const {
  if (steps_[step].quorum.ranks != 0) return;
  const Memory& expected = steps_[step].outputs[rank];
  const wire::Bytes actual = memory.subspan(steps_[step].buffers[rank].receive, expected.size());
  if (rounds_freely(steps_[step].call)) {
    check_within_tolerance(step, rank, actual);
    return;
  }
  const size_t wrong = first_difference(expected, actual);
  EXPECT_TRUE(wrong == expected.size())
      << "rank " << rank << " has a wrong result at byte " << wrong << " of call " << step + 1
      << ", " << describe(steps_[step].call);
}

void Workload::check_rest_is_untouched(uint16_t rank, wire::Bytes memory) const {
  Memory rest(memory.begin(), memory.end());
  for (const Step& step : steps_) {
    const size_t offset = step.buffers[rank].receive;
    std::copy_n(initial_[rank].data() + offset, step.outputs[rank].size(), rest.data() + offset);
  }
  const size_t wrong = first_difference(rest, initial_[rank]);
  EXPECT_TRUE(wrong == rest.size())
      << "rank " << rank << " wrote byte " << wrong << ", which is in no output";
}

}  // namespace weir::sim
