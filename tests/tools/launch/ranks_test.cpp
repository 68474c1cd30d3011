#include "tools/weir/launch/ranks.hpp"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

namespace weir::launch {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::FieldsAre;

template <typename Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(5ms);
  }
  return true;
}

class Ranks : public testing::Test {
 protected:
  // A grandchild in another session, whose parent has gone. It writes its id to the file "stray".
  static constexpr const char* kStartStray =
      "(setsid sh -c 'echo $$ >new; mv new stray; exec sleep 300' &); await stray; ";

  Ranks() { EXPECT_NE(mkdtemp(folder.data()), nullptr); }
  ~Ranks() override { std::filesystem::remove_all(folder); }

  Program shell(const std::string& script) const {
    return {
        {"sh", "-c", "cd $FOLDER; await() { until [ -e $1 ]; do sleep 0.01; done; }; " + script},
        {{"FOLDER", folder}}};
  }
  bool exists(const std::string& file) const {
    return std::filesystem::exists(folder + '/' + file);
  }
  bool stray_is_gone() const {
    pid_t pid = 0;
    std::ifstream(folder + "/stray") >> pid;
    return pid != 0 && kill(pid, 0) != 0;
  }
  RunOptions recording(std::chrono::milliseconds grace) {
    return {[this](const RankExit& ended) { exits.push_back(ended); }, grace};
  }

  std::string folder = testing::TempDir() + "weir-XXXXXX";
  std::vector<RankExit> exits;
};

TEST_F(Ranks, EachGetsItsOwnEnvironment) {
  setenv("KEPT", "k", 1);
  setenv("CHANGED", "old", 1);
  std::vector<Program> ranks = {shell("test $KEPT$CHANGED = knew"),
                                shell("test -z ${CHANGED+set}")};
  ranks[0].environment["CHANGED"] = "new";
  ranks[1].environment["CHANGED"] = "";
  EXPECT_EQ(run_ranks(ranks, recording(60s)).exit_status(), 0);
  EXPECT_EQ(exits.size(), 2);
}

TEST_F(Ranks, SurvivorsMayReportAndTheFirstFailureIsNamed) {
  RunOptions options{[&](const RankExit& ended) {
                       exits.push_back(ended);
                       std::ofstream(folder + "/failed") << 1;
                     },
                     60s};
  const Outcome outcome =
      run_ranks({shell("await failed; exit 1"), shell("kill -KILL $$")}, options);
  EXPECT_THAT(exits, ElementsAre(FieldsAre(1, 0, SIGKILL), FieldsAre(0, 1, 0)));
  EXPECT_THAT([&] { outcome.exit_status(); },
              testing::ThrowsMessage<std::runtime_error>("rank 1 was killed by SIGKILL"));
}

TEST_F(Ranks, SurvivorsThatStayGetTermAndThenKill) {
  const Outcome outcome = run_ranks({shell("await deaf; exit 3"), shell("exec sleep 300"),
                                     shell("trap '' TERM; touch deaf; exec sleep 300")},
                                    recording(500ms));
  EXPECT_EQ(outcome.first_failure->describe(), "rank 0 exited with status 3");
  EXPECT_THAT(exits, testing::UnorderedElementsAre(FieldsAre(0, 3, 0), FieldsAre(1, 0, SIGTERM),
                                                   FieldsAre(2, 0, SIGKILL)));
}

TEST_F(Ranks, AnInterruptOnAnotherThreadIsPassedOn) {
  const std::jthread other([&] {
    EXPECT_TRUE(eventually([&] { return exists("started"); }));
    raise(SIGINT);
  });
  const Outcome outcome = run_ranks(
      {shell("trap 'exit 7' INT; touch started; while :; do sleep 0.01; done")}, recording(60s));
  EXPECT_EQ(outcome.exit_status(), 128 + SIGINT);
  EXPECT_THAT(exits, ElementsAre(FieldsAre(0, 7, 0)));
}

TEST_F(Ranks, NothingOutlivesTheRun) {
  EXPECT_EQ(run_ranks({shell(kStartStray)}).exit_status(), 0);
  EXPECT_TRUE(stray_is_gone());
}

TEST_F(Ranks, NothingOutlivesAKilledLauncher) {
  const pid_t launcher = fork();
  ASSERT_GE(launcher, 0);
  if (launcher == 0) {
    run_ranks({shell(kStartStray + std::string("sleep 300"))});
    _exit(0);
  }
  EXPECT_TRUE(eventually([&] { return exists("stray"); }));
  EXPECT_FALSE(stray_is_gone());
  kill(launcher, SIGKILL);
  waitpid(launcher, nullptr, 0);
  EXPECT_TRUE(eventually([&] { return stray_is_gone(); }));
}

TEST_F(Ranks, WhatCannotRunIsNamed) {
  const auto start = [&](const Program& program) {
    return [&, program] { run_ranks({shell("exec sleep 300"), program}); };
  };
  EXPECT_THAT(start({{"no-such-program"}}),
              testing::ThrowsMessage<std::runtime_error>(
                  testing::StartsWith("cannot run 'no-such-program': ")));
  EXPECT_THAT(
      start({.command = {"true"}, .network_namespace = folder + "/lost"}),
      testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("/lost: No such file")));
}

}  // namespace
}  // namespace weir::launch
