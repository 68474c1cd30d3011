// The inputs that came too late for their calls, summed until a later call can take them.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/call.hpp"

namespace weir::host {

// There is one sum for each tag and shape of call. Halves are summed in f32, and rounded once.
class Carry {
 public:
  void add(const wire::Call& call, uint32_t tag, const std::byte* input);
  // The sum with `input`, which may be null, and forgets it. Empty if nothing is carried.
  std::vector<std::byte> take(const wire::Call& call, uint32_t tag, const std::byte* input);

  size_t size() const { return sums_.size(); }

 private:
  using Key = std::tuple<uint32_t, uint64_t, wire::Dtype, wire::Op>;
  static Key key_of(const wire::Call& call, uint32_t tag) {
    return {tag, call.count, call.dtype, call.op};
  }

  std::map<Key, std::vector<std::byte>> sums_;
};

}  // namespace weir::host
