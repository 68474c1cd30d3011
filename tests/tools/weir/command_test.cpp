#include "tools/weir/command.hpp"

#include <gmock/gmock.h>

#include "tools/weir/usage/outline.hpp"

namespace weir::tools {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using Words = std::vector<std::string>;

class CommandTest : public testing::Test {
 protected:
  int call(std::string_view line) {
    Words words = {"weir"};
    for (const std::string_view word : split(line, ' ')) words.emplace_back(word);
    std::vector<char*> argv;
    for (std::string& word : words) argv.push_back(word.data());
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const int status = dispatch(program(), static_cast<int>(argv.size()), argv.data());
    output = testing::internal::GetCapturedStdout();
    errors = testing::internal::GetCapturedStderr();
    return status;
  }

  std::string complete(const std::string& partial, const std::string& before) {
    EXPECT_EQ(call("--complete=" + partial + " " + before), 0);
    return output;
  }

  int64_t ranks = 0;
  double loss = 0.5;
  std::string transport;
  std::string fabric;
  Words tags;
  bool json = false;
  Words trailing;
  std::string output;
  std::string errors;

 private:
  Command program() {
    const Command run = {.name = "run",
                         .summary = "Start ranks",
                         .options = {{"-n,--ranks", "N", "How many: one or more", &ranks, true},
                                     {"--loss", "P", "Share to drop", &loss},
                                     {"--transport", "NAME", "udp, dpdk or verbs", &transport}},
                         .run =
                             [this](const Words& words) {
                               trailing = words;
                               return 7;
                             },
                         .trailing = "CMD, for each rank"};
    const Command up = {.name = "up",
                        .summary = "Build a fabric",
                        .options = {{"fabric", "FABRIC", "Its file", &fabric, true},
                                    {"--tag", "TAG", ".Odd \\ text", &tags},
                                    {"--json", "", "Print JSON", &json}},
                        .run = [](const Words&) -> int { throw std::runtime_error("no room"); }};
    return {.name = "weir",
            .summary = "A program",
            .subcommands = {run, {.name = "lab", .summary = "Fabrics", .subcommands = {up}}}};
  }
};

TEST_F(CommandTest, RunsTheCommandWithItsOptionsAndTrailingWords) {
  EXPECT_EQ(call("run -n010 --loss=1e-2 --transport run -- train --help -- x"), 7);
  EXPECT_EQ(ranks, 10);
  EXPECT_EQ(loss, 0.01);
  EXPECT_EQ(transport, "run");
  EXPECT_EQ(trailing, (Words{"train", "--help", "--", "x"}));
}

TEST_F(CommandTest, FailureNamesTheNestedCommand) {
  EXPECT_EQ(call("lab up --tag a --json --tag b star.yaml"), kExitFailure);
  EXPECT_EQ(errors, "weir lab up: no room\n");
  EXPECT_EQ(fabric, "star.yaml");
  EXPECT_EQ(tags, (Words{"a", "b"}));
  EXPECT_TRUE(json);
}

TEST_F(CommandTest, WrongCallGetsItsCauseAndTheUsage) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"rnu", "weir: unknown command 'rnu'; did you mean 'run'?"},
      {"run -n 1 --los=3", "weir run: unknown option '--los'; did you mean '--loss'?"},
      {"run -n 1 train", "weir run: unexpected 'train'; put -- before CMD\n"},
      {"run", "weir run: --ranks is required"},
      {"run -n", "weir run: -n needs a value: N"},
      {"run -n 1.5", "weir run: --ranks takes a whole number, not '1.5'"},
      {"run -n 99999999999999999999", "weir run: --ranks takes a whole number"},
      {"run -n 1 --loss nan", "weir run: --loss takes a number, not 'nan'"},
      {"lab up a b", "weir lab up: unexpected 'b'"},
      {"lab up a -- b", "weir lab up: takes nothing after --"},
  };
  for (const auto& [line, message] : cases) {
    EXPECT_EQ(call(line), kExitUsage) << line;
    EXPECT_THAT(errors, StartsWith(message));
    EXPECT_THAT(errors, HasSubstr("\nUsage: weir "));
    EXPECT_EQ(output, "");
  }
}

TEST_F(CommandTest, HelpIsThatOfTheCommandNamed) {
  EXPECT_EQ(call("lab up --help"), 0);
  EXPECT_THAT(output, HasSubstr("Usage: weir lab up [OPTIONS] FABRIC\n"));
  EXPECT_EQ(call("run --loss 0.1 -h"), 0);
  EXPECT_THAT(output,
              HasSubstr("Usage: weir run -n N [OPTIONS] -- CMD\nAfter --: CMD, for each rank\n"));
  EXPECT_THAT(output, HasSubstr("Share to drop (default: 0.5)\n"));
  EXPECT_EQ(call("lab"), kExitUsage);
  EXPECT_THAT(errors, HasSubstr("Usage: weir lab COMMAND\n\nCommands:\n  up  Build a fabric\n"));
}

TEST_F(CommandTest, ManualPageHasEveryCommandAndEscapesItsText) {
  EXPECT_EQ(call("--manual"), 0);
  EXPECT_THAT(output, HasSubstr("weir lab up [OPTIONS] FABRIC\n"));
  EXPECT_THAT(output, HasSubstr("\\-n, \\-\\-ranks N\n"));
  EXPECT_THAT(output, HasSubstr("\n\\&.Odd \\e text\n"));
}

TEST_F(CommandTest, CompletesCommandsOptionsAndValues) {
  EXPECT_EQ(complete("", ""), "run\nlab\n");
  EXPECT_EQ(complete("u", "lab"), "up\n");
  EXPECT_EQ(complete("--l", "run -n 4"), "--loss\n");
  EXPECT_EQ(complete("", "run -n"), "");
  EXPECT_EQ(complete("", "run --transport"), "udp\ndpdk\nverbs\n");
  EXPECT_EQ(complete("", "lab up --json"), ":files\n");
  EXPECT_EQ(complete("--j", "lab up"), "--json\n");
}

}  // namespace
}  // namespace weir::tools
