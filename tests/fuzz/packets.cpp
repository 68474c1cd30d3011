// Contributions, results, polls, NACKs and ACKs, in a job that is running.
#include "tests/fuzz/testbed.hpp"

namespace weir::fuzz {
namespace {

// Offsets in a contribution.
constexpr int kReceivedAt = 52;
constexpr int kIdleAt = 56;
constexpr int kTelemetryAt = 60;

using wire::Collective;
using enum Testbed::Step;

bool run(wire::Bytes bytes) {
  Input script(bytes);
  Testbed testbed(script.byte(), false);
  testbed.form_job();
  testbed.play(script);
  return testbed.finish();
}

std::vector<Buffer> seeds() {
  constexpr uint8_t kPlanned = Testbed::kPlanned;
  constexpr uint8_t kAdd = 1;
  std::vector<Buffer> made;
  for (const int options :
       {0, int{Testbed::kTwoTrees}, kPlanned | Testbed::kReproducible,
        kPlanned | Testbed::kTwoTrees, kPlanned | Testbed::kSharedMemory, kPlanned | Testbed::kAcks,
        int{Testbed::kRankTrees}, Testbed::kRankTrees | Testbed::kNoSwitch,
        kPlanned | Testbed::kRankTrees}) {
    for (const Collective collective : {Collective::kAllreduce, Collective::kAllgather}) {
      Seed seed = Seed().bytes(options);
      Testbed::add_call(seed, collective, 100);
      seed.bytes(kLose, 1, kDeliver, 7, kChange, 0, 1, kAdd, kTelemetryAt, 1);
      seed.bytes(kSettle, 0, kWait, 8, kDeliver, 15);
      made.push_back(seed.bytes(kReplay, 0, 1, kAdd, kReceivedAt, 1));
    }
    Seed unforged = Seed().bytes(options);
    Testbed::add_call(unforged, Collective::kAllreduce, 100);
    unforged.bytes(kLose, 1, kSettle, 0, kWait, 8, kSettle, 0);
    Testbed::add_call(unforged, Collective::kAllreduce, 100);
    made.push_back(unforged.bytes(kDelay, 0, kReplay, 9, 0, kDeliver, 3, kReplay, 2, 0));
    Seed compressed = Seed().bytes(options);
    Testbed::add_call(compressed, Collective::kAllreduce, 200, 7, false, wire::Encoding::kInt8);
    Testbed::add_call(compressed, Collective::kReduce, 200, 7, false, wire::Encoding::kBf16);
    made.push_back(compressed.bytes(kDeliver, 7, kChange, 0, 1, kAdd, kTelemetryAt, 1));
    Seed late = Seed().bytes(options);
    Testbed::add_call(late, Collective::kAllreduce, 40, 3, true);
    late.bytes(kSettle, 0, kWait, 6, kSettle, 0, kWait, 6, kDeliver, 3);
    made.push_back(late.bytes(kReplay, 0, 1, kAdd, kIdleAt, 0));
  }
  Seed failover = Seed().bytes(Testbed::kTwoTrees);
  Testbed::add_call(failover, Collective::kAllreduce, 200);
  failover.bytes(kDeliver, 15, kEvent, Testbed::kRestart, kWait, 12, kSettle, 0, kWait, 10);
  made.push_back(failover.bytes(kDeliver, 7, kReplay, 0, 0));
  return made;
}

}  // namespace

const Target kPackets{"packets", run, seeds};

}  // namespace weir::fuzz
