// The inputs that came too late for their calls, summed until a later call can take them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::host {

// There is one sum for each tag and shape of call. Halves are summed in f32, and rounded once.
class Residuals {
 public:
  void add(const wire::Call& call, uint32_t tag, const std::byte* input);
  // Removes the residual, and returns it plus `input`, which may be null.
  // Empty if there is no residual.
  std::vector<std::byte> take(const wire::Call& call, uint32_t tag, const std::byte* input);

  // A failure if there are too many.
  std::optional<wire::Failure> check() const;

 private:
  using Key = std::tuple<uint32_t, uint64_t, wire::Dtype, wire::Op>;
  static Key key_of(const wire::Call& call, uint32_t tag) {
    return {tag, call.count, call.dtype, call.op};
  }

  std::map<Key, std::vector<std::byte>> sums_;  // In the kernels' accumulator layout.
};

}  // namespace weir::host
