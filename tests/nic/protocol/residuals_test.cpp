// Late inputs of every type, and the conversions that halves need for that.
#include "nic/protocol/quorum/residuals.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "dataplane/reduce/half.hpp"
#include "tests/dataplane/reduce/reference.hpp"

namespace weir::host {
namespace {

namespace reference = reduce::reference;
using wire::Dtype;

// Every half, the tie above it, and the floats on both sides of that.
void expect_conversions(Dtype dtype, float (*widen)(uint16_t), uint16_t (*narrow)(float)) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const float value = widen(bits);
    const double expected = reference::decode(dtype, bits);
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(value) && std::isnan(widen(narrow(value)))) << bits;
      continue;
    }
    ASSERT_EQ(value, expected) << bits;
    ASSERT_EQ(narrow(value), bits);
    if (std::isinf(value)) continue;
    const float next = widen(bits + 1);
    const float tie = value + (std::isinf(next) ? value - widen(bits - 1) : next - value) / 2;
    for (const float each : {std::nextafter(tie, value), tie, std::nextafter(tie, next)}) {
      ASSERT_EQ(narrow(each), reference::encode(dtype, each)) << each;
    }
  }
}

TEST(Halves, ConvertAsTheReferenceDoes) {
  expect_conversions(Dtype::kF16, reduce::from_f16, reduce::to_f16);
  expect_conversions(Dtype::kBf16, reduce::from_bf16, reduce::to_bf16);
}

TEST(Residuals, SumsAsASlotWould) {
  for (size_t code = 0; code < wire::kDtypeNames.size(); ++code) {
    const wire::Call call{.count = 1, .dtype = static_cast<Dtype>(code)};
    // Halves that were rounded at each step would lose both ones, and bytes wrap.
    std::array<reference::Bits, 3> inputs = {200, 100, 1};
    if (wire::is_float(call.dtype)) {
      const double large = call.dtype == Dtype::kF16 ? 2048 : 256;
      inputs = {reference::encode(call.dtype, large), reference::encode(call.dtype, 1),
                reference::encode(call.dtype, 1)};
    }
    Residuals residuals;
    residuals.add(call, 7, wire::bytes_of(inputs[0]).data());
    residuals.add(call, 7, wire::bytes_of(inputs[1]).data());
    EXPECT_TRUE(residuals.take(call, 8, wire::bytes_of(inputs[2]).data()).empty());

    std::vector<std::byte> sum = residuals.take(call, 7, wire::bytes_of(inputs[2]).data());
    ASSERT_EQ(sum.size(), wire::element_bytes(call.dtype));
    sum.resize(sizeof(reference::Bits));
    EXPECT_EQ(wire::load<reference::Bits>(sum.data()),
              reference::reduce(call.dtype, call.op, inputs, std::array{1U, 1U, 1U}))
        << name(call.dtype);
    EXPECT_TRUE(residuals.take(call, 7, nullptr).empty());
  }
}

}  // namespace
}  // namespace weir::host
