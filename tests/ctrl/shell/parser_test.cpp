#include "ctrl/shell/parser.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cctype>
#include <random>
#include <sstream>

namespace weir::shell {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string sent_for(std::string_view line) {
  const api::Request request = request_for(*parse(line));
  return request.method + " " + request.path + " " + request.body;
}

std::string complaint_about(std::string_view line) {
  try {
    parse(line);
  } catch (const SyntaxError& error) {
    return error.what();
  }
  return "none";
}

Completion completed(std::string_view line) {
  return complete(line, [](const Placeholder& placeholder, const std::string&) {
    const bool is_port = placeholder.source == Placeholder::Source::kPorts;
    return is_port ? std::vector<std::string>{"uplink0", "uplink1"} : std::vector<std::string>{};
  });
}

TEST(Table, HasNoUndefinedPlaceholder) {
  for (const Command& command : commands()) {
    std::istringstream words{std::string(command.form)};
    for (std::string word; words >> word;) {
      word = word.substr(0, word.find_first_of("]."));
      EXPECT_EQ(std::isupper(word[0]) != 0, find_placeholder(word) != nullptr) << command.form;
    }
  }
}

TEST(Parse, MakesRequests) {
  EXPECT_EQ(sent_for("stop"), "PATCH /v1/switch {\"forwarding\":false}\n");
  EXPECT_EQ(sent_for(" SHOW Job 'a/b #1'\t# why\r"), "GET /v1/jobs/a%2Fb%20%231 ");
  EXPECT_EQ(sent_for("show job a#1"), "GET /v1/jobs/a%231 ");
  EXPECT_EQ(sent_for("route add default via 10.0.0.1 10.0.0.2"),
            "PUT /v1/routes/default {\"via\":[\"10.0.0.1\",\"10.0.0.2\"]}\n");
  EXPECT_EQ(sent_for("capture start /x snaplen 64 port p0"),
            "POST /v1/capture {\"path\":\"/x\",\"snap_bytes\":\"64\",\"port\":\"p0\"}\n");
  EXPECT_FALSE(parse(" # only a comment"));
}

TEST(Parse, JoinsANumberAndItsUnit) {
  EXPECT_EQ(sent_for("port config rate 0 100 Gb/s"), sent_for("port config rate 0 '100 Gb/s'"));
  EXPECT_EQ(sent_for("port config ecn 0 100 KB 4000 20 %"),
            sent_for("port config ecn 0 '100 KB' 4000 '20 %'"));
  EXPECT_EQ(sent_for("capture start /x size 100 count 5"),
            "POST /v1/capture {\"path\":\"/x\",\"max_bytes\":\"100\",\"max_packets\":\"5\"}\n");
}

TEST(Parse, NamesTheMistake) {
  EXPECT_EQ(complaint_about("shwo jobs"), "Command not found: 'shwo'; did you mean 'show'?");
  EXPECT_EQ(complaint_about("port config"),
            "Command not found: expected one of: ecn, limit, mtu, rate");
  EXPECT_EQ(complaint_about("port config mtu 0"),
            "Bad arguments: expected MTU (the largest IP packet, in bytes)");
  EXPECT_EQ(complaint_about("stop now"), "Bad arguments: unexpected 'now' after stop");
  EXPECT_THAT(complaint_about("port config rate 0 25"), HasSubstr("RATE: '25' needs a unit"));
  EXPECT_THAT(complaint_about("route add default via 10.0.0.1 x"), HasSubstr("ADDRESS: 'x'"));
  EXPECT_THAT(complaint_about("capture start f count"), HasSubstr("expected COUNT"));
  EXPECT_THAT(complaint_about("capture start f count 1 count 2"), HasSubstr("'count'"));
  EXPECT_THAT(complaint_about("show job 'open"), HasSubstr("never closed"));
}

TEST(Parse, SaysWhatTakesThePlaceOfATestpmdCommand) {
  EXPECT_THAT(complaint_about("set fwd macswap"), HasSubstr("testpmd's. Here, each port has a"));
  EXPECT_THAT(complaint_about("start tx_first 32"), HasSubstr("weir bench"));
  EXPECT_THAT(complaint_about("Port Config all RXD 2048"), HasSubstr("rx_descriptors"));
  EXPECT_THAT(complaint_about("flow create 0 ingress pattern end"), HasSubstr("`flow list PORT`"));
  EXPECT_THAT(complaint_about("set promisc 0 maybe"), HasSubstr("Bad arguments: STATE"));
  EXPECT_EQ(sent_for("show port info rss"), "GET /v1/ports/rss ");
}

TEST(Complete, AddsWhatIsCertainAndListsTheRest) {
  EXPECT_EQ(completed("SH").addition, "ow ");
  EXPECT_EQ(completed("show port info ").addition, "uplink");
  EXPECT_EQ(completed("show jo").addition, "b");
  EXPECT_THAT(completed("show job").choices, ElementsAre("job", "jobs"));
  EXPECT_THAT(completed("capture start f size 1 ").choices,
              ElementsAre("count", "port", "snaplen"));
  EXPECT_THAT(completed("port config mtu 0 ").choices, ElementsAre(HasSubstr("largest IP packet")));
  EXPECT_THAT(completed("route d").forms, ElementsAre("route del PREFIX: Delete a route"));
  EXPECT_THAT(completed("nonsense ").choices, IsEmpty());
}

TEST(Parse, AnyLineIsARequestOrASyntaxError) {
  const std::vector<std::string> starts = {"",
                                           "show job ",
                                           "port config rate 0 ",
                                           "route add default via ",
                                           "capture start f size ",
                                           "job abort "};
  const std::vector<std::string> pieces = {"1 ", "10.0.0.1 ", "GiB ",   "reason ", "'", "\"",
                                           "#",  "\xff",      "\u201c", "{JOBS}",  " "};
  std::mt19937 random(1);
  int requests = 0;
  for (int count = 0; count < 300; ++count) {
    std::string line = starts[random() % starts.size()];
    for (size_t size = random() % 4; size > 0; --size) line += pieces[random() % pieces.size()];
    completed(line);
    if (complaint_about(line) != "none" || !parse(line)) continue;
    EXPECT_EQ(request_for(*parse(line)).path.find_first_of("{ "), std::string::npos) << line;
    ++requests;
  }
  EXPECT_GT(requests, 10);
}

}  // namespace
}  // namespace weir::shell
