// Rates are in bytes of input, and for an encoding in bytes of the elements that it stands for.
// `tools/compare kernel` reads them.
#include <benchmark/benchmark.h>

#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "dataplane/reduce/codec.hpp"
#include "dataplane/reduce/kernel.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::reduce {
namespace {

constexpr size_t kChunkBytes = 4096;
constexpr size_t kChildren = 4;
// Where a chunk lies in a frame, behind Ethernet, IPv4, UDP and our own header.
constexpr auto kPayloadOffset = static_cast<int64_t>(42 + wire::kHeaderBytes);

struct alignas(64) Frame {
  std::array<std::byte, 256 + kChunkBytes> bytes;
};

struct alignas(64) Slot {
  std::array<std::byte, 4 * kChunkBytes> accumulator;
  std::array<Frame, kChildren> frames;
};

// In every floating type, these bytes make normal numbers whose sums and products are normal too.
std::vector<Slot> make_slots(size_t count, size_t offset) {
  std::vector<Slot> slots(count);
  std::mt19937 random(1);
  for (Slot& slot : slots) {
    for (Frame& frame : slot.frames) {
      for (size_t i = 0; i < kChunkBytes; ++i) {
        frame.bytes[offset + i] = static_cast<std::byte>(i % 2 == 1 ? 0x3f : random());
      }
    }
  }
  return slots;
}

// Times `work` on each slot. One slot fits a first-level cache, and 16 a second-level one.
template <class Prepare, class Work>
void add(const std::string& name, Prepare prepare, Work work) {
  const auto measure = [=](benchmark::State& state) {
    const auto offset = static_cast<size_t>(state.range(0));
    std::vector<Slot> slots = make_slots(static_cast<size_t>(state.range(1)), offset);
    for (Slot& slot : slots) {
      for (Frame& frame : slot.frames) prepare(&frame.bytes[offset]);
    }
    for ([[maybe_unused]] auto iteration : state) {
      for (Slot& slot : slots) work(slot, offset);
    }
    state.SetBytesProcessed(state.iterations() * slots.size() * kChildren * kChunkBytes);
  };
  benchmark::RegisterBenchmark(name.c_str(), measure)
      ->ArgNames({"offset", "slots"})
      ->Args({kPayloadOffset, 1})
      ->Args({kPayloadOffset, 16})
      ->Args({0, 1});
}

void as_it_is(std::byte* /*chunk*/) {}

auto encoding_with(const Codec& chosen, size_t count) {
  return [=](std::byte* chunk) {
    const std::vector<std::byte> elements(chunk, chunk + kChunkBytes);
    chosen.encode(chunk, elements.data(), count);
  };
}

auto reducing_with(const Kernel& chosen, size_t count) {
  return [=](Slot& slot, size_t offset) {
    std::byte* const accumulator = slot.accumulator.data();
    chosen.start(accumulator, &slot.frames[0].bytes[offset], count, 1);
    for (size_t child = 1; child < kChildren; ++child) {
      chosen.fold(accumulator, &slot.frames[child].bytes[offset], count, 1);
    }
    chosen.finish(accumulator, count, kChildren);
  };
}

// Like memcpy's, each frame's output goes to the accumulator.
auto converting_with(decltype(Codec::encode) convert, size_t count) {
  return [=](Slot& slot, size_t offset) {
    for (Frame& frame : slot.frames) convert(slot.accumulator.data(), &frame.bytes[offset], count);
  };
}

// The C library's memcpy: the compiler cannot see the size.
[[gnu::noinline]] void copy(std::byte* to, const std::byte* from, size_t bytes,
                            uint32_t /*weight*/) {
  benchmark::DoNotOptimize(bytes);
  std::memcpy(to, from, bytes);
}

void add_kernel(const std::string& name, const Kernel& chosen, size_t element_bytes) {
  add(name, as_it_is, reducing_with(chosen, kChunkBytes / element_bytes));
}

void add_codec(const std::string& encoding_name, wire::Dtype dtype, wire::Encoding encoding) {
  const std::string name = std::string(wire::name(dtype)) + "_as_" + encoding_name;
  const Codec& chosen = codec(dtype, encoding);
  const size_t count = kChunkBytes / wire::element_bytes(dtype);
  add(name + "_encode", as_it_is, converting_with(chosen.encode, count));
  add(name + "_decode", encoding_with(chosen, count), converting_with(chosen.decode, count));
}

void add_encodings() {
  add_codec("bf16", wire::Dtype::kF32, wire::Encoding::kBf16);
  for (const wire::Dtype dtype : {wire::Dtype::kF32, wire::Dtype::kF16, wire::Dtype::kBf16}) {
    add_codec("int8", dtype, wire::Encoding::kInt8);
  }
  constexpr size_t kCount = kChunkBytes / sizeof(float);
  for (const wire::Op op : {wire::Op::kSum, wire::Op::kAvg}) {
    add("f32_as_int8_" + std::string(wire::name(op)),
        encoding_with(codec(wire::Dtype::kF32, wire::Encoding::kInt8), kCount),
        reducing_with(slot_kernel(wire::Dtype::kF32, op, true, wire::Encoding::kInt8),
                      kCount / wire::kBlockElements));
  }
}

void add_all() {
  add_kernel("memcpy", {copy, copy, [](std::byte*, size_t, uint32_t) {}, {1, 1, 1}}, 1);
  for (size_t d = 0; d < wire::kDtypeNames.size(); ++d) {
    for (size_t o = 0; o < wire::kOpNames.size(); ++o) {
      const auto dtype = static_cast<wire::Dtype>(d);
      const auto op = static_cast<wire::Op>(o);
      const std::string name = std::string(wire::name(dtype)) + "_" + std::string(wire::name(op));
      add_kernel(name, slot_kernel(dtype, op, false), wire::element_bytes(dtype));
    }
  }
  add_kernel("reproducible_f32_sum", slot_kernel(wire::Dtype::kF32, wire::Op::kSum, true),
             sizeof(float));
  add_encodings();
}

}  // namespace
}  // namespace weir::reduce

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::AddCustomContext("instruction_set", std::string(weir::reduce::instruction_set()));
  weir::reduce::add_all();
  benchmark::RunSpecifiedBenchmarks();
}
