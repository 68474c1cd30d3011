// Quantities as people write them. Each parser throws Error, with the cause and an example.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ctrl/config/error.hpp"
#include "dataplane/base/time.hpp"

namespace weir::config {

// "64MiB", "15 MB", "4096". K, M, G and T alone are powers of 1024, as in DPDK and nccl-tests.
uint64_t parse_bytes(std::string_view text);
// Bits a second: "100G", "100Gbit", "100 Gb/s", "25Gbps". "GB/s", with a capital B, is bytes.
uint64_t parse_rate(std::string_view text);
// "10s", "250 ms", "5min". A bare number is seconds.
Duration parse_duration(std::string_view text);
// "2%" or "0.02".
double parse_probability(std::string_view text);
// "4800", "16_384", "0x12c0".
uint64_t parse_integer(std::string_view text, uint64_t min, uint64_t max);
// true, on, yes; false, off, no.
bool parse_bool(std::string_view text);

// Each is exact: its parser gives the value back.
std::string format_bytes(uint64_t bytes);
std::string format_rate(uint64_t bps);
std::string format_duration(Duration span);
std::string format_probability(double probability);

}  // namespace weir::config
