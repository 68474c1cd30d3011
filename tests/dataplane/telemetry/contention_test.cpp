#include "dataplane/telemetry/contention.hpp"

#include <gtest/gtest.h>

namespace weir::telemetry {
namespace {

TEST(Contention, CountsOnlyOtherSendersWhateverTheBursts) {
  Contention port;
  const auto send = [&](int own, int foreign) {
    port.begin_burst();
    for (int frame = 0; frame < own + foreign; ++frame) port.on_frame(1500);
    for (int frame = 0; frame < own; ++frame) port.on_heeding(1500);
    return port.is_contended();
  };
  for (const int own : {16, 64, 1, 63, 64, 64}) EXPECT_FALSE(send(own, 0)) << own;
  send(40, 24);
  EXPECT_TRUE(send(64, 0));
  EXPECT_FALSE(send(64, 0));
}

}  // namespace
}  // namespace weir::telemetry
