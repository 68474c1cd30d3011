// Finds the job or port that an operator's word stands for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weir::api {

struct Candidate {
  uint32_t id = 0;
  std::string name;
};

// The word is a number, a name, "id:NUMBER" or "name:NAME". Returns the ids of the candidates that
// it fits, which are several if they share the name. Throws std::runtime_error if it can be read in
// two ways that differ. `kind` is "job" or "port".
std::vector<uint32_t> resolve_reference(std::string_view kind, const std::string& word,
                                        const std::vector<Candidate>& candidates);

// For a change to one job: throws std::runtime_error if `ids` has several.
uint32_t only_job(const std::vector<uint32_t>& ids);

}  // namespace weir::api
