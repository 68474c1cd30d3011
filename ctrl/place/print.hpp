// Placements and replays, for people and for other programs.
#pragma once

#include "ctrl/place/replay/replay.hpp"

namespace weir::place {

enum class Format : uint8_t { kText, kJson, kFabric, kHostfile, kTorchrun };
inline constexpr std::array<std::string_view, 5> kFormatNames = {"text", "json", "fabric",
                                                                 "hostfile", "torchrun"};

// A job that is not placed has only text and JSON, and in the other formats gives nothing.
std::string print(const Cluster& cluster, const JobView& job, Format format);
std::string list_as_json(const Cluster& cluster, const std::vector<JobView>& jobs,
                         const std::vector<AgentId>& silent);

// Outcomes that differ only in their seed must be next to each other. The text has their means.
std::string as_text(const std::vector<Outcome>& outcomes);
std::string as_json(const Cluster& cluster, const Trace& trace,
                    const std::vector<Outcome>& outcomes, bool with_jobs);

}  // namespace weir::place
