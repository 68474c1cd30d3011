// Seeded calls on seeded hosts, with the ranks' steps in a seeded order.
#include <gtest/gtest.h>

#include <algorithm>

#include "nic/protocol/call/quorum_call.hpp"
#include "tests/nic/host/model.hpp"
#include "tests/sim/workload.hpp"

namespace weir::host::shm::test {
namespace {

using Memory = sim::Workload::Memory;

std::vector<uint64_t> random_hosts(sim::Random& random) {
  std::vector<uint64_t> ids;
  const uint32_t hosts = random.pick({1U, 1U, 2U, 2U, 3U});
  const uint32_t alike = random.chance(0.4) ? random.between(2, 3) : 0;
  for (uint32_t host = 0; host < hosts; ++host) {
    ids.insert(ids.end(), alike != 0 ? alike : random.between(host == 0 ? 2 : 1, 5), host);
  }
  for (size_t left = ids.size(); left > 1; --left)
    std::swap(ids[left - 1], ids[random.below(left)]);
  return ids;
}

Geometry random_geometry(sim::Random& random) {
  const uint32_t slots = random.between(1, 5);
  return {.piece_bytes = random.pick({256U, 512U, 1024U, 16384U}),
          .slots = slots,
          .input_slots = random.between(1, slots),
          .inline_bytes = random.pick({0U, 256U, kMostInlineBytes}),
          .direct_bytes = random.pick({0U, 256U})};
}

class SeededJob {
 public:
  explicit SeededJob(uint64_t seed) : random_(seed) {
    workload_.follow({.children = sim::leaves(0, world())});
    while (workload_.steps().size() < kCalls) {
      workload_.add_random(geometry_.piece_bytes, geometry_.piece_bytes > 1024 ? 2 : 8);
      const wire::Call& call = workload_.steps().back().call;
      has_quorum_.push_back(call.collective == wire::Collective::kAllreduce && random_.chance(0.3));
    }
    for (uint16_t rank = 0; rank < world(); ++rank) {
      users_.push_back({workload_.initial_memory(rank), random_.pick({1U, 3U, kCalls})});
    }
  }

  uint16_t world() const { return ids_.size(); }
  bool is_done() const {
    return std::ranges::all_of(users_, [](const User& user) { return user.checked == kCalls; });
  }

  // One rank goes on for a while, so that some get far ahead of others.
  void run_a_rank(bool is_honest) {
    const auto rank = random_.below(world());
    for (uint32_t steps = random_.pick({1U, 1U, 4U, 30U}); steps != 0; --steps) {
      if (random_.chance(0.2)) make_call(rank);
      Router& router = cluster_.ranks[rank].router;
      if (!router.step(cluster_.now)) {
        const auto failure = router.check(cluster_.now);
        ASSERT_FALSE(is_honest && failure) << failure->reason;
      }
      for (User& user = users_[rank]; user.checked < router.finished(); ++user.checked) {
        if (is_honest) workload_.check_output(user.checked, rank, user.memory);
      }
      if (random_.chance(0.3)) cluster_.first_ranks.deliver(cluster_.ranks[rank].hosts.own());
      if (random_.chance(0.3) && has_checked_direct_calls(rank)) cluster_.job.deliver(rank);
    }
  }

  // Small numbers pass for counters, and so let ranks go on at the wrong time.
  void scribble() {
    const auto& [hosts, region, router] = cluster_.ranks[random_.below(world())];
    const uint16_t member = random_.below(hosts.members());
    Post& post = region.post(member, random_.next());
    const auto in = [&](auto& object, size_t bytes) {
      return reinterpret_cast<std::byte*>(&object) + random_.below(bytes / 8) * 8;
    };
    wire::store(
        random_.pick({in(post, offsetof(Post, input)), in(region.member(member), 16),
                      in(region.member(member), sizeof(Member)), in(region.header().exchanged, 8)}),
        random_.pick({random_.next(), random_.below(uint64_t{40}), UINT64_MAX}));
    cluster_.now += std::chrono::milliseconds(100);
  }

  void check_rest_is_untouched() const {
    for (uint16_t rank = 0; rank < world(); ++rank) {
      workload_.check_rest_is_untouched(rank, users_[rank].memory);
    }
  }

 private:
  static constexpr uint32_t kCalls = 12;

  struct User {
    Memory memory;
    uint32_t most_in_flight = 0;
    uint32_t made = 0;
    uint32_t checked = 0;
  };

  void make_call(uint16_t rank) {
    User& user = users_[rank];
    if (user.made == kCalls || user.made - user.checked == user.most_in_flight) return;
    const sim::Workload::Step& step = workload_.steps()[user.made];
    cluster_.ranks[rank].router.submit(
        {step.call, user.memory.data() + step.buffers[rank].send,
         user.memory.data() + step.buffers[rank].receive,
         has_quorum_[user.made++] ? std::make_shared<QuorumCall>() : nullptr},
        cluster_.now);
  }

  // The job's next call may overwrite the result of an earlier one.
  bool has_checked_direct_calls(uint16_t rank) const {
    const ModelJob::End& end = cluster_.job.ends[rank];
    return std::ranges::all_of(std::span(end.calls).first(end.done), [&](const Operation& each) {
      return each.is_announcement || each.call.number < users_[rank].checked;
    });
  }

  sim::Random random_;
  const std::vector<uint64_t> ids_ = random_hosts(random_);
  const Geometry geometry_ = random_geometry(random_);
  ModelCluster cluster_{ids_, geometry_};
  sim::Workload workload_{world(), false, random_.fork()};
  std::vector<bool> has_quorum_;
  std::vector<User> users_;
};

TEST(Stage, GivesEveryResultInAnyOrderOfSteps) {
  for (uint64_t seed = 1; seed <= 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    SeededJob job(seed);
    for (int turn = 0; !job.is_done() && !HasFailure(); ++turn) {
      ASSERT_LT(turn, 1'000'000) << "the ranks hang";
      job.run_a_rank(true);
    }
    job.check_rest_is_untouched();
  }
}

TEST(Stage, StaysInItsBuffersWhateverSharedMemoryHolds) {
  for (uint64_t seed = 1; seed <= 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    SeededJob job(seed);
    for (int turn = 0; turn < 2000 && !job.is_done(); ++turn) {
      job.run_a_rank(false);
      job.scribble();
    }
    job.check_rest_is_untouched();
  }
}

}  // namespace
}  // namespace weir::host::shm::test
