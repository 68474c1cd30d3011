// What any file may look like, and how a bad one is refused.
#include <gmock/gmock.h>

#include <random>

#include "ctrl/config/document.hpp"
#include "dataplane/base/text.hpp"
#include "tests/ctrl/config/support.hpp"

namespace weir::config {
namespace {

using testing::HasSubstr;
using testing::Not;
using Reader = WithFiles;

constexpr const char* kPlain =
    "version: 1\n"
    "aggregation: {max_jobs: 3}\n"
    "ports:\n"
    "  a:\n"
    "    interface: eth0\n"
    "    mtu: 9000\n"
    "  b: {interface: eth1, mtu: 9000, mode: bridge}\n";

std::string replaced(const std::string& text, char from, const std::string& to) {
  std::string result;
  for (const char c : text) result += c == from ? to : std::string(1, c);
  return result;
}

std::string widened(const std::string& ascii, size_t width, bool big_endian) {
  std::string wide(ascii.size() * width, '\0');
  for (size_t i = 0; i < ascii.size(); ++i)
    wide[i * width + (big_endian ? width - 1 : 0)] = ascii[i];
  return wide;
}

std::string repeated(const std::string& text, size_t times) {
  std::string result;
  for (size_t i = 0; i < times; ++i) result += text;
  return result;
}

TEST_F(Reader, EveryWayToSaveOrSpellAFileMeansTheSame) {
  const std::string expected = to_yaml(load(kPlain));
  const std::string windows = replaced(kPlain, '\n', "\r\n");
  const std::vector<std::string> forms = {
      windows,
      replaced(kPlain, ' ', "\u00a0"),
      replaced(kPlain, '\n', "\r"),
      replaced(kPlain, '\n', " \t# caf\xe9 [\n\n"),
      "\xef\xbb\xbf" + windows,
      "\xff\xfe" + widened(windows, 2, false),
      "\xfe\xff" + widened(windows, 2, true),
      widened(kPlain, 2, false),
      widened(kPlain, 4, true),
      fmt::format("%YAML 1.2\n---\n{}...\n", kPlain),
      fmt::format("---\n{}---\n", kPlain),
      R"(VERSION: '1'
Aggregation: {Max-Jobs: 3}
Ports:
- {Name: a, Interface: eth0, MTU: "9000"}
- {name: b, interface: eth1, mtu: 9_000, mode: BRIDGE})",
      replaced(R"({
 "version":1,
 "aggregation":{"maxJobs":3},
 "ports":{"a":{"interface":"eth0","mtu":9000},"b":{"interface":"eth1","mtu":9000}}
})",
               ' ', "\t"),
      R"(version: 1
x-big: &big {mtu: 9000}
x-small: &small {mtu: 1500, interface: eth0}
aggregation: {max_jobs: 3}
routes:
ports:
  a: &a {<<: [*big, *small]}
  b: {Interface: eth1, <<: *a}
)",
  };
  for (const std::string& form : forms) {
    ASSERT_EQ(error(form), "(accepted)") << form;
    EXPECT_EQ(to_yaml(load(form)), expected) << form;
  }
}

TEST_F(Reader, MistakesNameTheFileLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "s.yaml:1: the file is empty"},
      {"name: a", "s.yaml:1: the file has no version"},
      {"novel: 1\nversion: 2",
       ":2: version: the file has version 2, and this weir reads version 1"},
      {"version: 1\r\n\r\nprots: {}", ":3: unknown key 'prots'; did you mean 'ports'?"},
      {"version: 1\nzebra: 1", ":2: unknown key 'zebra'; expected one of: version, name, cores"},
      {"version: 1\nname: a\nNAME: b", ":3: duplicate key 'NAME', first set on line 2"},
      {"version: 1\nports:\n  a: {}\n  A: {}",
       ":4: ports: duplicate name 'A', first used on line 3"},
      {"version: 1\nhugepages: atuo", ":2: hugepages: unknown value 'atuo'; did you mean 'auto'?"},
      {"version: 1\nname:\ncores: 1", ":2: name: has no value"},
      {"version: 1\nname: [a]", ":2: name: expected a single value, and found a list"},
      {"version: 1\nfaults:\n  loss:2%",
       ":2: faults: expected keys with values, and found a single"},
      {"version: 1\nname: \u201ca\u201d", ":2: name: has typographic quotes"},
      {"version: 1\nfaults:\n\tloss: 2%", ":3: the line is indented with a tab"},
      {"```yaml\nversion: 1\n```", ":1: this Markdown fence"},
      {"version: 1\nname: \"a\ncores: 1\n", ":2: a quote here or below is never closed"},
      {"version: 1\ncores: [1, 2\nname: a\n", ":2: a '[' or '{' on this line lacks"},
      {"version: 1\nname: a\n  cores: 1\n", ":3: not YAML"},
      {"version: 1\nname: *lost\n", ":2: not YAML"},
      {"version: 1\n---\nversion: 1\n", ":3: a second document starts here"},
      {"version: 1\nfaults: {<<: 3}", ":2: '<<' takes a map"},
      {"version: 1\nx-a: &a [*a]", ":2: an alias refers to a value that contains it"},
      {",", "not YAML"},
      {"version: 1\n\x7f"
       "ELF\x02",
       ":2: this is not a text file"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(error(text), HasSubstr(message)) << text;
  EXPECT_THAT(refusal([&] { load_switch_config(folder); }), HasSubstr("Is a directory"));
  EXPECT_THAT(refusal([&] { load_switch_config(folder + "/x"); }), HasSubstr("/x: No such file"));
}

TEST_F(Reader, AMistypedTokenIsNotEchoed) {
  for (const char* text :
       {"version: 1\nmanagement: {token:hunter2}", "version: 1\ntenants: {a: hunter2}"}) {
    EXPECT_THAT(error(text), testing::AllOf(HasSubstr(":2: "), Not(HasSubstr("hunter2"))));
  }
}

TEST_F(Reader, LimitsHoldAtTheirEdges) {
  const auto nested = [](size_t depth) {
    return fmt::format("{}x-a: {}{}", kPlain, repeated("[", depth - 1), repeated("]", depth - 1));
  };
  EXPECT_EQ(error(nested(kMaxDepth)), "(accepted)");
  EXPECT_THAT(error(nested(kMaxDepth + 1)), HasSubstr(":8: nested deeper than the limit of 32"));
  EXPECT_THAT(error(nested(2'000'000)), HasSubstr(":8: nested deeper"));
  EXPECT_THAT(error(repeated("- ", 1'000'000)), HasSubstr("nested deeper"));

  EXPECT_THAT(error(std::string(kMaxFileBytes + 1, '#')), HasSubstr("the limit of 8MiB"));
  EXPECT_THAT(refusal([] { load_switch_config("/dev/zero"); }), HasSubstr("the limit of 8MiB"));
  EXPECT_THAT(error("a: " + std::string(kMaxScalarBytes + 1, 'b')),
              HasSubstr("limit of 4096 bytes"));
}

// Each form is repeated by aliases to exactly the limit, so one value too many in the count would
// refuse it. An unknown alias follows, at which the parser stops.
TEST_F(Reader, TheScreenCountsValuesAsTheParserDoes) {
  const std::vector<std::pair<std::string, uint64_t>> forms = {
      {"[a, 'b, ''[c', \"d\\\", [\", e#f, g: h, {i, \"j\":k}, ] # [, [", 13},
      {"\n  - a\n  -\n  - - b\n    - c: d\n      e:\n      - f\n  - g, [h: i", 14},
      {"\n  a: |\n    - [b, c]\n\n    d: 'e\n  f: g\n    - h, [i\n  ? j\n  : &k !!str l", 7},
      {"\n  &a b: c\n  d: &e\n    - *a\n  f: *e\n  g: http://h:1/[", 11},
  };
  for (const auto& [form, values] : forms) {
    const uint64_t hundred = 1 + 100 * values;
    const uint64_t used = 1 + (1 + values) + (1 + hundred) + 2 + 2;
    const uint64_t copies = (kMaxValues - used) / hundred;
    const auto text = [&, &own = form](uint64_t extra) {
      return fmt::format("f: &f {}\nh: &h [{}]\nall: [{}{}]\nz: *lost", own, repeated("*f,", 100),
                         repeated("*h,", copies),
                         repeated("1,", (kMaxValues - used) % hundred + extra));
    };
    EXPECT_THAT(error(text(0)), HasSubstr("anchor is not defined")) << form;
    // The parser stops at the unknown alias before it counts that last value.
    EXPECT_THAT(error(text(1)), HasSubstr("limit of 1000000 values")) << form;
  }
}

TEST_F(Reader, AWideCharacterMaySpanTwoBlocksOfAFile) {
  const std::string comment = widened(std::string(32767, '#'), 2, false);
  const std::string pair("\x3d\xd8\x00\xde", 4);
  EXPECT_EQ(error(comment + pair + widened(std::string("\n") + kPlain, 2, false)), "(accepted)");
  EXPECT_THAT(error(comment + pair.substr(0, 2)), HasSubstr("damaged UTF-16LE"));
}

TEST_F(Reader, AliasesAndMergesCannotExplode) {
  for (const auto& [open, close] : {std::pair{"[", "]"}, {"{<<: [", "]}"}}) {
    std::string text = "a0: &a0 {a: b}\n";
    for (int i = 1; i < 10; ++i) {
      text += fmt::format("a{}: &a{} {}{}{}\n", i, i, open,
                          repeated(fmt::format("*a{},", i - 1), 20), close);
    }
    EXPECT_THAT(error(text), HasSubstr(":6: more than the limit of 1000000 values"));
  }
}

TEST_F(Reader, DamagedFilesLoadOrAreRefusedWithALine) {
  const std::string original = to_yaml(load(kPlain));
  constexpr std::string_view kMarks = "[]{}:,-&*!|>'\"%#?\n\t <0";
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    std::string text = original;
    for (uint32_t edits = 1 + random() % 3; edits > 0; --edits) {
      text.replace(random() % text.size(), random() % 3, 1, kMarks[random() % kMarks.size()]);
    }
    EXPECT_THAT(error(text), testing::ContainsRegex(R"(^\(accepted\)$|s\.yaml:[1-9][0-9]*: )"))
        << text;
  }
}

}  // namespace
}  // namespace weir::config
