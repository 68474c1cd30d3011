#include "ctrl/config/units.hpp"

#include <gmock/gmock.h>

#include <random>

#include "tests/ctrl/config/support.hpp"

namespace weir::config {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(Units, Rates) {
  for (const char* text : {"100G", "100g", "100Gbit", "100 Gb/s", "100GBIT", "100 gbps", "100GbE",
                           "100 Gbit/s", "100Gbits/sec", "0.1T", "1e11", "100_000M", "12.5 GB/s",
                           "12.5GBps", "12.5 Gbytes/s", "100\u00a0Gbit", "+100G"}) {
    EXPECT_EQ(parse_rate(text), 100'000'000'000) << text;
  }
  EXPECT_EQ(parse_rate("1MiB/s"), 8 << 20);
  EXPECT_EQ(parse_rate("0"), 0);
}

TEST(Units, RatesThatCouldMeanTwoThingsAreRefused) {
  for (const char* text : {"100GB", "100 GB/S", "100GBPS"}) {
    EXPECT_THAT(refusal([&] { parse_rate(text); }), HasSubstr("bits or bytes")) << text;
  }
  EXPECT_THAT(refusal([] { parse_rate("10000"); }), HasSubstr("needs a unit"));
  EXPECT_THAT(refusal([] { parse_rate("2,5G"); }), HasSubstr("ambiguous"));
  EXPECT_THAT(refusal([] { parse_rate("100Gbti"); }), HasSubstr("did you mean 'Gbit'"));
}

TEST(Units, Sizes) {
  for (const char* text : {"64MiB", "64 mib", "64M", "64Mi", "65536KiB", "67108864", "0.0625GiB"}) {
    EXPECT_EQ(parse_bytes(text), 64 << 20) << text;
  }
  for (const char* text : {"15MB", "15 mb", "15000kB", "15 Mbytes", "15e6 B"}) {
    EXPECT_EQ(parse_bytes(text), 15'000'000) << text;
  }
  EXPECT_THAT(refusal([] { parse_duration("1d"); }), HasSubstr("expected one of: h, min"));
  EXPECT_THAT(refusal([] { parse_bytes("64MiBB"); }), HasSubstr("did you mean 'MiB'"));
  for (const char* text :
       {"", "MiB", "-1", "64Mbit", "nan", "inf", "1e30", "0.1", "1 000", "0x10"}) {
    EXPECT_THROW(parse_bytes(text), Error) << text;
  }
}

TEST(Units, Durations) {
  for (const char* text : {"120", "120s", "2min", "2m", "2 Minutes", "120000ms", "120 secs"}) {
    EXPECT_EQ(parse_duration(text), 2min) << text;
  }
  EXPECT_EQ(parse_duration("1.5\u00b5s"), 1500ns);
  EXPECT_THROW(parse_duration("1m30s"), Error);
}

TEST(Units, Probabilities) {
  EXPECT_EQ(parse_probability("2%"), 0.02);
  EXPECT_EQ(parse_probability("2 %"), 0.02);
  EXPECT_EQ(parse_probability(".02"), 0.02);
  for (const char* text : {"2", "101%", "-1%", "0.5x"}) {
    EXPECT_THROW(parse_probability(text), Error) << text;
  }
}

TEST(Units, Integers) {
  for (const char* text : {"4800", "4_800", "04800", "0x12C0", "4800.0", "4.8e3"}) {
    EXPECT_EQ(parse_integer(text, 1, 65535), 4800) << text;
  }
  EXPECT_EQ(parse_integer("18446744073709551615", 0, UINT64_MAX), UINT64_MAX);
  EXPECT_THROW(parse_integer("18446744073709551616", 0, UINT64_MAX), Error);
  for (const char* text : {"0", "65536", "1.5", "4,800", "4k", "0x", "-1"}) {
    EXPECT_THROW(parse_integer(text, 1, 65535), Error) << text;
  }
}

TEST(Units, WhatIsPrintedReadsBackExactly) {
  EXPECT_EQ(format_bytes(64 << 20), "64MiB");
  EXPECT_EQ(format_rate(2'500'000'000), "2500Mbit");
  EXPECT_EQ(format_probability(0.2), "20%");
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const uint64_t value = (random() >> (24 + random() % 40)) << (random() % 21);
    EXPECT_EQ(parse_bytes(format_bytes(value)), value);
    EXPECT_EQ(parse_rate(format_rate(value)), value);
    EXPECT_EQ(parse_duration(format_duration(Duration(value))), Duration(value));
    const double probability = static_cast<double>(random() % 1000) / 999;
    EXPECT_EQ(parse_probability(format_probability(probability)), probability);
  }
}

}  // namespace
}  // namespace weir::config
