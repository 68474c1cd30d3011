#include "tests/sim/program.hpp"

#include <array>

namespace weir::sim {
namespace {

// The last is enough for a sync.
uint32_t random_length(Random& random) { return random.pick({3U, 6U, 6U, 12U, 36U}); }

// A few calls are long enough to go round a small ring of slots several times.
uint32_t random_chunks(Random& random, uint32_t calls, uint32_t chunk_bytes) {
  return random.chance(1.5 / calls) ? 12'000 / chunk_bytes : 2;
}

}  // namespace

void add_quorum_mix(Workload& workload, Random& random, const std::array<wire::Call, 2>& tensors,
                    uint32_t calls, uint32_t chunk_bytes, uint32_t others_chunks) {
  wire::QuorumParams params{.max_lag = random.pick<uint16_t>({1, 3, 100}),
                            .grace_us = random.pick({0U, 200U, 5000U}),
                            .is_dynamic = random.chance(0.25)};
  const auto add = [&](uint32_t tag, uint32_t ranks) {
    params.tag = tag;
    params.ranks = static_cast<uint16_t>(ranks);
    workload.add_with_quorum(tensors[tag], params, random.chance(0.5), true);
  };
  const double others = random.pick({0.0, 0.3});
  for (uint32_t call = 0; call < calls; ++call) {
    const uint32_t tag = random.chance(0.7) ? 0 : 1;
    add(tag, random.between(1, workload.world()));
    if (random.chance(others)) workload.add_random(chunk_bytes, others_chunks);
  }
  for (const uint32_t tag : {0U, 1U}) add(tag, workload.world());
}

Program::Program(Random random)
    : random_(random),
      kind_(random_.pick({Kind::kPlain, Kind::kReproducible, Kind::kQuorum, Kind::kQuorum})),
      has_a_large_call_(random_.chance(0.003)),
      has_gradients_(kind_ != Kind::kQuorum && random_.chance(0.4)) {}

void Program::write_first_run(Workload& workload, uint32_t chunk_bytes) {
  blank_.emplace(workload);
  chunk_bytes_ = chunk_bytes;
  write(workload);
}

Workload Program::next_run() {
  Workload workload = *blank_;
  workload.vary_data(++reruns_);
  write(workload);
  return workload;
}

Workload Program::next_run(uint16_t world) {
  blank_.emplace(world, kind_ == Kind::kReproducible, Random(random_).fork());
  blank_->follow({.children = leaves(0, world)});
  return next_run();
}

void Program::write(Workload& workload) const {
  Random random = random_;
  if (kind_ == Kind::kQuorum) {
    write_with_quorums(workload, random.fork());
  } else if (has_gradients_) {
    write_gradients(workload, random.fork());
  } else {
    const uint32_t calls = random_length(random);
    for (uint32_t call = 0; call < calls; ++call) {
      workload.add_random(chunk_bytes_, random_chunks(random, calls, chunk_bytes_));
    }
  }
  if (has_a_large_call_) {
    workload.add({.count = (1 << 20) / 8, .dtype = wire::Dtype::kI64}, Placement::kInPlace);
  }
}

void Program::write_gradients(Workload& workload, Random random) const {
  using enum wire::Dtype;
  for (uint32_t calls = random.between(2, 4); calls != 0; --calls) {
    wire::Call call{.dtype = random.pick({kF32, kBf16, kF16}),
                    .op = random.pick({wire::Op::kSum, wire::Op::kAvg})};
    const uint32_t bytes = random.pick({2 * chunk_bytes_, 12'000U, 40'000U / workload.world()});
    call.count = random.between(bytes / 2, bytes) / wire::element_bytes(call.dtype);
    workload.may_compress(call);
    workload.add(call, random.pick({Placement::kInPlace, Placement::kApart}), random.chance(0.5));
  }
}

void Program::write_with_quorums(Workload& workload, Random random) const {
  const uint32_t calls = random_length(random);
  std::array<wire::Call, 2> tensors;
  for (wire::Call& call : tensors) {
    call.dtype = wire::Dtype{random.below<uint8_t>(wire::kDtypeNames.size())};
    if (wire::is_float(call.dtype) && random.chance(0.5)) call.op = wire::Op::kAvg;
    const uint32_t chunk = (chunk_bytes_ - wire::absent_bitmap_bytes(workload.world())) / 8;
    const uint32_t any = random.below(chunk * random_chunks(random, calls, chunk_bytes_));
    call.count = random.pick({any, any, random.pick({0U, 1U, chunk, chunk + 1})});
    workload.may_compress(call);
  }
  add_quorum_mix(workload, random, tensors, calls, chunk_bytes_, 2);
}

}  // namespace weir::sim
