// Wire versions and features: what a job gets, and in which version each peer is answered.
#include "tests/ctrl/jobs/registry_fixture.hpp"

namespace weir::jobs {
namespace {

using testing::HasSubstr;
using wire::Type;

class Versions : public RegistryFixture {
 protected:
  Peers old_peers(const std::string& job, uint16_t world, const std::string& token = "") {
    Peers all = peers(job, world, token);
    for (Peer& peer : all) peer.join.preamble.version = 1;
    return all;
  }

  // The type and version of the last message that the peer was sent.
  std::pair<Type, int> heard(const Peer& peer) {
    const auto preamble = wire::load<wire::Preamble>(last_sent.at(peer.path().port).data());
    return {preamble.type, preamble.version};
  }
};

TEST_F(Versions, AJobOfOldRanksIsServedInTheirVersion) {
  start({.tenants = {{"red", "secret"}}});
  const Peers all = old_peers("job", 2, "secret");
  join(all[0]);
  EXPECT_EQ(heard(all[0]), std::pair(Type::kPending, 1));
  join_all(all);
  EXPECT_EQ(heard(all[0]), std::pair(Type::kAdmit, 1));
  EXPECT_EQ(registry->jobs(now).at(0).wire_version, 1);
  beat(all[0]);
  EXPECT_EQ(heard(all[0]), std::pair(Type::kStatus, 1));
  tell(all[0], wire::Connect{.nonce = all[0].join.nonce});
  EXPECT_EQ(heard(all[0]), std::pair(Type::kConnected, 1));
  abort(all[1]);
  EXPECT_EQ(heard(all[0]), std::pair(Type::kAbort, 1));
  EXPECT_EQ(heard(all[1]), std::pair(Type::kStatus, 1));
}

TEST_F(Versions, OldRanksHaveTheirWholeWindowReserved) {
  constexpr uint64_t kBytes = 512 * wire::slot_bytes(wire::kMinChunkBytes);
  start({.memory_bytes = kBytes});
  std::vector<uint32_t> windows;
  while (registry->totals().memory_reserved_bytes != kBytes) {
    const Peers all = old_peers(std::to_string(windows.size()), 1);
    join_all(all);
    ASSERT_EQ(heard(all[0]), std::pair(Type::kAdmit, 1));
    const JobView job = registry->jobs(now).back();
    EXPECT_EQ(job.memory_bytes, job.slots * wire::slot_bytes(wire::kMinChunkBytes));
    windows.push_back(job.window);
  }
  EXPECT_EQ(windows.front(), 64U);
  EXPECT_EQ(windows.back(), 4U);
}

TEST_F(Versions, AnOldStrangerIsAnsweredInItsVersion) {
  start({.tenants = {{"red", "secret"}}});
  const Peer peer = old_peers("job", 1)[0];
  EXPECT_EQ(join(peer), Verdict::kWrongToken);
  EXPECT_EQ(heard(peer), std::pair(Type::kAbort, 1));
  tell(peer, wire::Echo{});
  EXPECT_EQ(heard(peer), std::pair(Type::kEchoReply, 1));
  beat(peer);
  EXPECT_EQ(heard(peer), std::pair(Type::kAbort, 1));
}

TEST_F(Versions, RanksWithNoneInCommonAreRefusedEachInItsOwn) {
  Peers all = peers("job", 3);
  all[1].join.preamble.version = 1;
  join_all(all);
  for (const Peer& peer : all) {
    EXPECT_EQ(heard(peer), std::pair(Type::kAbort, int{peer.join.preamble.version}));
    EXPECT_THAT(refusal(peer),
                HasSubstr("rank 1 speaks at most version 1 and rank 0 at least version 2"));
  }
}

TEST_F(Versions, AJobGetsTheNewestVersionAndTheFeaturesThatAllHave) {
  Peers all = peers("job", 2);
  for (Peer& peer : all) peer.join.newest_version = wire::kVersion + 1;
  all[0].join.features = UINT32_MAX;
  all[1].join.features = ~wire::kQuorums;
  join_all(all);
  EXPECT_EQ(answer<wire::Admit>(all[0]).value().params.features, wire::kAcks | wire::kRankTrees);
  EXPECT_EQ(registry->jobs(now).at(0).wire_version, wire::kVersion);
}

TEST_F(Versions, AnEmptyRangeIsMalformed) {
  Peer peer = peers("job", 1)[0];
  peer.join.newest_version = wire::kVersion - 1;
  EXPECT_EQ(join(peer), Verdict::kMalformed);
}

}  // namespace
}  // namespace weir::jobs
