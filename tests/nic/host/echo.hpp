// A stand-in for the jobs of a host's ranks.
#pragma once

#include <algorithm>
#include <vector>

#include "nic/host/router.hpp"

namespace weir::test {

// It gives back what it gets, as if the other hosts held zeros.
class EchoUplink final : public host::shm::Uplink {
 public:
  void start(const host::Operation& operation, bool /*is_alone*/) override {
    const wire::Bytes piece = operation.output(0, 1);
    const std::vector<std::byte> copy(piece.begin(), piece.end());
    std::ranges::copy(copy, operation.receive);
    ++calls_;
  }
  uint64_t finished() const override { return calls_; }
  void on_drained() override {}

 private:
  uint64_t calls_ = 0;
};

}  // namespace weir::test
