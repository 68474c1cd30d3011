#include "nic/host/pieces.hpp"

#include <bit>

namespace weir::host::shm {
namespace {

using wire::Collective;
using wire::Dtype;
using Method = Pieces::Method;

// Whether the mean of the hosts' means would be wrong.
bool needs_weights(const wire::Call& call, const Hosts& hosts) {
  return !hosts.is_single() && reduces(call.collective) && call.op == wire::Op::kAvg &&
         !(is_float(call.dtype) && hosts.are_equal());
}

// A compressed call has no use for their precision. Its hosts divide by all ranks, and then add.
bool needs_accumulators(const wire::Call& call, const Hosts& hosts) {
  return needs_weights(call, hosts) && call.encoding == wire::Encoding::kNative;
}

uint32_t accumulator_growth(const wire::Call& call) {
  return accumulator_bytes(call.dtype, call.op) / element_bytes(call.dtype);
}

// The accumulators of an average are plain sums in this type. That of f64 is two of them.
Dtype accumulator_dtype(Dtype dtype) {
  if (is_float(dtype)) return element_bytes(dtype) == 2 ? Dtype::kF32 : Dtype::kF64;
  return element_bytes(dtype) == 1 ? Dtype::kI32 : Dtype::kI64;
}

Method method_for(const wire::Call& call, const Hosts& hosts, const Geometry& geometry) {
  const uint64_t parts = call.collective == Collective::kReduceScatter ? hosts.world() : 1;
  if (hosts.is_single() && tensor_bytes(call) * parts <= geometry.inline_bytes) {
    return Method::kInline;
  }
  if (!reduces(call.collective)) return Method::kCopy;
  return needs_accumulators(call, hosts) ? Method::kAccumulate : Method::kReduce;
}

}  // namespace

bool takes_stage(const Operation& operation, const Hosts& hosts, const Geometry& geometry) {
  const wire::Call& call = operation.call;
  // The stage waits for every member, and a quorum call must not.
  if (operation.quorum) return false;
  if (hosts.is_single()) return true;
  if (tensor_bytes(call) <= geometry.direct_bytes) return false;
  // No call adds 128-bit numbers. Other accumulators pay if they are smaller than a host's inputs.
  return !needs_accumulators(call, hosts) ||
         (call.dtype != Dtype::kI64 && accumulator_growth(call) < hosts.most_members());
}

Pieces::Pieces(const wire::Call& call, const Hosts& hosts, const Geometry& geometry)
    : call_(call), hosts_(&hosts), method_(method_for(call, hosts, geometry)) {
  if (method_ == Method::kInline) return;
  if (method_ == Method::kAccumulate) growth_ = accumulator_growth(call);
  const bool has_parts = is_sharded(call.collective);
  range_bytes_ =
      std::bit_floor(geometry.piece_bytes / growth_ / (has_parts ? hosts.most_members() : 1));
  count_ = (tensor_bytes(call) + range_bytes_ - 1) / range_bytes_ * (has_parts ? hosts.count() : 1);
}

Piece Pieces::at(uint64_t index) const {
  Piece piece{.host = hosts_->host_of(call_.root)};
  size_t parts = 1;
  if (is_sharded(call_.collective)) {
    // Hosts take turns, so that all their links carry data at once.
    piece.host = static_cast<uint16_t>(index % hosts_->count());
    index /= hosts_->count();
    parts = hosts_->ranks_on(piece.host).size();
  }
  piece.offset = index * range_bytes_;
  piece.range_bytes =
      static_cast<uint32_t>(std::min<uint64_t>(range_bytes_, tensor_bytes(call_) - piece.offset));
  piece.bytes = static_cast<uint32_t>(piece.range_bytes * parts);
  return piece;
}

size_t Pieces::slot_bytes() const {
  const size_t parts = is_sharded(call_.collective) ? hosts_->most_members() : 1;
  return std::min<uint64_t>(range_bytes_, tensor_bytes(call_)) * parts * growth_;
}

uint16_t Pieces::divisor() const {
  return needs_weights(call_, *hosts_) ? hosts_->world() : hosts_->members();
}

wire::Call Pieces::call_among_hosts(const Piece& piece) const {
  wire::Call call{.dtype = call_.dtype,
                  .op = needs_weights(call_, *hosts_) ? wire::Op::kSum : call_.op,
                  .encoding = call_.encoding};
  if (call_.collective != Collective::kAllreduce) {
    call.collective = method_ == Method::kCopy ? Collective::kBroadcast : Collective::kReduce;
    call.root = piece.host;
  }
  if (method_ == Method::kAccumulate) call.dtype = accumulator_dtype(call_.dtype);
  call.count = piece.bytes * growth_ / element_bytes(call.dtype);
  return call;
}

}  // namespace weir::host::shm
