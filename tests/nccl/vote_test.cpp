// The cases that a real join cannot be made to give on demand.
#include "nic/nccl/vote.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>

namespace weir::nccl {
namespace {

using namespace std::chrono_literals;

// Host 0 counts. Hosts beyond `outcomes` never vote.
std::vector<std::string> verdicts(const std::vector<Outcome>& outcomes, int hosts,
                                  Duration counters_patience = 60s) {
  Listener listener(find_interfaces().front());
  std::vector<std::future<Outcome>> all;
  all.push_back(std::async(std::launch::deferred, count_votes, std::ref(listener), hosts,
                           outcomes[0], counters_patience));
  for (size_t host = 1; host < outcomes.size(); ++host) {
    all.push_back(std::async(std::launch::async, &Voter::cast,
                             Voter(listener.invitation(), outcomes[host].host, 60s),
                             outcomes[host]));
  }
  std::vector<std::string> texts;
  for (std::future<Outcome>& each : all) {
    const Outcome verdict = each.get();
    if (texts.empty()) listener = Listener(find_interfaces().front());  // As connect closes it.
    texts.push_back(verdict.status == WEIR_OK ? "yes" : verdict.text());
  }
  return texts;
}

TEST(Vote, AllJoinIfEachDid) {
  EXPECT_THAT(verdicts({{}, {.host = 1}, {.host = 2}}, 3), testing::Each("yes"));
}

TEST(Vote, HostsThatJoinedFailWithOneThatDidNot) {
  for (const int failing : {0, 2}) {
    std::vector<Outcome> outcomes{{}, {.host = 1}, {.host = 2}};
    outcomes[static_cast<size_t>(failing)] = Outcome::failure(WEIR_ERR_SWITCH, failing, "gone\n");
    EXPECT_THAT(verdicts(outcomes, 3),
                testing::Each("host " + std::to_string(failing) + ": gone\\x0A"));
  }
}

TEST(Vote, TheCauseIsToldRatherThanItsTimeouts) {
  EXPECT_THAT(verdicts({Outcome::failure(WEIR_ERR_TIMEOUT, 0, "waited"),
                        Outcome::failure(WEIR_ERR_TIMEOUT, 1, "waited"),
                        Outcome::failure(WEIR_ERR_REFUSED, 2, "wrong token")},
                       3),
              testing::Each("host 2: wrong token"));
}

TEST(Vote, TheCauseOutlivesACounterThatHasGone) {
  std::optional<Listener> listener(find_interfaces().front());
  Voter voter(listener->invitation(), 1, 60s);
  count_votes(*listener, 2, Outcome::failure(WEIR_ERR_TRANSPORT, 0, "no verbs"), 10ms);
  listener.reset();
  EXPECT_EQ(voter.cast(Outcome::failure(WEIR_ERR_TIMEOUT, 1, "waited")).text(), "host 0: no verbs");
}

TEST(Vote, NoneJoinsIfOneIsNeverHeard) {
  EXPECT_THAT(verdicts({{}, {.host = 1}}, 3, 100ms), testing::Each(testing::Ne("yes")));
}

}  // namespace
}  // namespace weir::nccl
