#include "nic/host/mover.hpp"

#include <algorithm>

#include "dataplane/reduce/default_floats.hpp"

namespace weir::host::shm {
namespace {

using reduce::DefaultFloats;
using wire::Collective;

// So much is summed at a time, so that its accumulators stay in the first-level cache.
constexpr size_t kBlockBytes = kMostInlineBytes;
constexpr size_t kMostGrowth = 4;
constexpr size_t kWhole = SIZE_MAX;

struct alignas(kLineBytes) Accumulators {
  std::byte* data() { return bytes.data(); }

  std::array<std::byte, kMostGrowth * kBlockBytes> bytes;
};

const reduce::Kernel& kernel_for(const wire::Call& call) {
  return reduce::kernel(call.dtype, call.op, false);
}

// glibc's memcpy() uses `rep movsb`, which on AMD's Zen is several times slower if the target lies
// just after the source within a page. That is so for a slot and any large buffer from malloc().
void copy_bytes(std::byte* to, const std::byte* from, size_t bytes) {
  static const auto copy = reduce::kernel(wire::Dtype::kU8, wire::Op::kSum, false).start;
  copy(to, from, bytes, 1);
}

}  // namespace

void Mover::post(const Task& task) const {
  const Operation& operation = task.operation;
  const wire::Bytes input = operation.input(hosts_.rank(), hosts_.world());
  if (input.empty()) return;
  if (task.pieces.method() == Pieces::Method::kInline) {
    copy_bytes(region_.post(hosts_.member(), task.number).input.data(), input.data(), input.size());
    return;
  }
  const Piece piece = task.pieces.at(task.index);
  if (task.pieces.method() != Pieces::Method::kCopy) {
    post_for_reduction(task, piece);
    return;
  }
  const Range own = operation.call.collective == Collective::kAllgather
                        ? part_of(hosts_.member(), piece)
                        : Range{0, piece.bytes};
  std::byte* const result = region_.result(task.number);
  task.pieces.for_each_run(piece, own.begin, own.end, kWhole,
                           [&](size_t at, uint64_t place, size_t bytes) {
                             copy_bytes(result + at, in_input(operation, place), bytes);
                           });
}

void Mover::post_for_reduction(const Task& task, const Piece& piece) const {
  for (uint16_t other = 0; other < hosts_.members(); ++other) {
    if (other == hosts_.member()) continue;
    const Range slice = slice_of(other, piece);
    std::byte* const to = cell(task, hosts_.member(), other);
    task.pieces.for_each_run(piece, slice.begin, slice.end, kWhole,
                             [&](size_t at, uint64_t place, size_t bytes) {
                               copy_bytes(to + at, in_input(task.operation, place), bytes);
                             });
  }
}

void Mover::combine(const Task& task) const {
  const DefaultFloats floats;
  if (task.pieces.method() == Pieces::Method::kInline) {
    combine_inline(task);
  } else if (task.pieces.method() != Pieces::Method::kCopy) {
    reduce_slice(task);
  }
}

// There is one host, so members are ranks. All add in one order, and so get the same bits.
void Mover::combine_inline(const Task& task) const {
  const Operation& operation = task.operation;
  const wire::Call& call = operation.call;
  if (operation.output(hosts_.rank(), hosts_.world()).empty()) return;
  const size_t bytes = tensor_bytes(call);
  const size_t offset = call.collective == Collective::kReduceScatter ? hosts_.rank() * bytes : 0;
  const auto input_of = [&](uint16_t rank) {
    return region_.post(rank, task.number).input.data() + offset;
  };

  if (call.collective == Collective::kBroadcast) {
    copy_bytes(operation.receive, input_of(call.root), bytes);
  } else if (call.collective == Collective::kAllgather) {
    for (uint16_t rank = 0; rank < hosts_.world(); ++rank) {
      copy_bytes(operation.receive + rank * bytes, input_of(rank), bytes);
    }
  } else {
    const reduce::Kernel& kernel = kernel_for(call);
    Accumulators sums;
    kernel.start(sums.data(), input_of(0), call.count, 1);
    for (uint16_t rank = 1; rank < hosts_.world(); ++rank) {
      kernel.fold(sums.data(), input_of(rank), call.count, 1);
    }
    kernel.finish(sums.data(), call.count, hosts_.world());
    copy_bytes(operation.receive, sums.data(), bytes);
  }
}

void Mover::reduce_slice(const Task& task) const {
  const Operation& operation = task.operation;
  const reduce::Kernel& kernel = kernel_for(operation.call);
  const size_t element = element_bytes(operation.call.dtype);
  const uint16_t own = hosts_.member();
  const uint16_t members = hosts_.members();
  const bool is_narrow = accumulator_bytes(operation.call.dtype, operation.call.op) == element;
  const bool sums_in_slot = is_narrow || task.pieces.method() == Pieces::Method::kAccumulate;
  // The next member's copy lies in the result slot, and will do as the accumulator.
  const bool has_started = is_narrow && members > 1;
  const bool delivers = delivers_own_slice(task);
  Accumulators own_sums;

  const auto reduce_block = [&](size_t at, uint64_t place, size_t bytes) {
    const size_t count = bytes / element;
    std::byte* const result = region_.result(task.number) + at * task.pieces.growth();
    std::byte* const sums = sums_in_slot ? result : own_sums.data();
    (has_started ? kernel.fold : kernel.start)(sums, in_input(operation, place), count, 1);
    for (uint16_t step = has_started ? 2 : 1; step < members; ++step) {
      kernel.fold(sums, cell(task, (own + step) % members, own) + at, count, 1);
    }
    if (!sums_in_slot) {
      kernel.finish(sums, count, task.pieces.divisor());
      copy_bytes(result, sums, bytes);
    }
    if (delivers) copy_bytes(in_output(operation, place), sums, bytes);
  };
  const Piece piece = task.pieces.at(task.index);
  const Range slice = slice_of(own, piece);
  task.pieces.for_each_run(piece, slice.begin, slice.end, kBlockBytes, reduce_block);
}

void Mover::take(const Task& task) const {
  const Operation& operation = task.operation;
  if (task.pieces.method() == Pieces::Method::kInline ||
      operation.output(hosts_.rank(), hosts_.world()).empty()) {
    return;
  }
  const Piece piece = task.pieces.at(task.index);
  const Range wanted = operation.call.collective == Collective::kReduceScatter
                           ? part_of(hosts_.member(), piece)
                           : Range{0, piece.bytes};
  if (task.pieces.method() == Pieces::Method::kAccumulate) {
    divide_out(task, piece, wanted);
  } else if (delivers_own_slice(task)) {
    const Range own = slice_of(hosts_.member(), piece);
    copy_out(task, piece, {own.end, piece.bytes});
    copy_out(task, piece, {0, own.begin});
  } else {
    copy_out(task, piece, wanted);
  }
}

void Mover::copy_out(const Task& task, const Piece& piece, Range range) const {
  const std::byte* const result = region_.result(task.number);
  task.pieces.for_each_run(piece, range.begin, range.end, kWhole,
                           [&](size_t at, uint64_t place, size_t bytes) {
                             copy_bytes(in_output(task.operation, place), result + at, bytes);
                           });
}

void Mover::divide_out(const Task& task, const Piece& piece, Range range) const {
  const wire::Call& call = task.operation.call;
  const reduce::Kernel& kernel = kernel_for(call);
  const size_t growth = task.pieces.growth();
  const DefaultFloats floats;
  Accumulators sums;
  task.pieces.for_each_run(
      piece, range.begin, range.end, kBlockBytes, [&](size_t at, uint64_t place, size_t bytes) {
        copy_bytes(sums.data(), region_.result(task.number) + at * growth, bytes * growth);
        kernel.finish(sums.data(), bytes / element_bytes(call.dtype), hosts_.world());
        copy_bytes(in_output(task.operation, place), sums.data(), bytes);
      });
}

// Slices share no cache line, and so split no element.
Mover::Range Mover::slice_of(uint16_t member, const Piece& piece) const {
  const size_t lines = (piece.bytes + kLineBytes - 1) / kLineBytes;
  const auto start = [&](size_t index) {
    return std::min<size_t>(lines * index / hosts_.members() * kLineBytes, piece.bytes);
  };
  return {start(member), start(member + 1)};
}

// In allgather and reduce_scatter. It is empty in another host's piece.
Mover::Range Mover::part_of(uint16_t member, const Piece& piece) const {
  if (piece.host != hosts_.own()) return {};
  return {size_t{member} * piece.range_bytes, (size_t{member} + 1) * piece.range_bytes};
}

// Where a member puts the slice that another reduces, as the address of the piece's start.
std::byte* Mover::cell(const Task& task, uint16_t source, uint16_t slice) const {
  const bool uses_result = task.pieces.growth() == 1 && source == (slice + 1) % hosts_.members();
  return uses_result ? region_.result(task.number) : region_.input(source, task.number);
}

// A slice that is final goes to the caller while it is still in the first-level cache.
bool Mover::delivers_own_slice(const Task& task) const {
  const wire::Call& call = task.operation.call;
  return hosts_.is_single() &&
         (call.collective == Collective::kAllreduce ||
          (call.collective == Collective::kReduce && call.root == hosts_.rank()));
}

// These take a place in the whole tensor, of which a short buffer holds only this rank's part.
const std::byte* Mover::in_input(const Operation& operation, uint64_t place) const {
  const bool is_short = operation.call.collective == Collective::kAllgather;
  return operation.send + (place - (is_short ? hosts_.rank() * tensor_bytes(operation.call) : 0));
}

std::byte* Mover::in_output(const Operation& operation, uint64_t place) const {
  const bool is_short = operation.call.collective == Collective::kReduceScatter;
  return operation.receive +
         (place - (is_short ? hosts_.rank() * tensor_bytes(operation.call) : 0));
}

}  // namespace weir::host::shm
