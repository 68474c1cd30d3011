// When an allreduce should go through Weir.
#pragma once

#include <cstdint>
#include <string>

namespace weir::nccl {

// Every rank must choose alike, so nothing that a rank measures by itself can count.
struct Policy {
  // A ring of N hosts sends 2(N-1)/N times the tensor on each link, and a tree once. So two hosts
  // gain nothing.
  uint64_t min_hosts = 3;
  // NCCL pads a call to 32 KiB for each channel, and has protocols for small calls that CollNet
  // cannot use.
  uint64_t min_bytes = 256 << 10;
  // The rate at which a host sums through Weir, or 0 if it keeps up with its links.
  uint64_t gbps = 0;

  // Throws.
  static Policy from_environment();
  bool operator==(const Policy&) const = default;

  // `rival_microseconds` is NCCL's estimate for its best other algorithm.
  bool prefers_weir(uint64_t hosts, uint64_t bytes, double rival_microseconds) const;
  std::string describe(uint64_t hosts) const;
};

}  // namespace weir::nccl
