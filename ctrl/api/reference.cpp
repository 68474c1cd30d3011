#include "ctrl/api/reference.hpp"

#include <algorithm>
#include <stdexcept>

#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"

namespace weir::api {
namespace {

constexpr std::string_view kById = "id:";
constexpr std::string_view kByName = "name:";

struct Reading {
  std::string spelling;  // One that has only this meaning.
  std::vector<uint32_t> ids;
};

Reading by_name(std::string_view name, const std::vector<Candidate>& candidates) {
  const std::string text = as_text(name);
  Reading reading{fmt::format("{}{} for the one with that name", kByName, text)};
  for (const Candidate& each : candidates) {
    if (as_text(each.name) == text) reading.ids.push_back(each.id);
  }
  return reading;
}

Reading by_number(std::string_view digits, const std::vector<Candidate>& candidates) {
  for (const Candidate& each : candidates) {
    if (std::to_string(each.id) != digits) continue;
    // Ranks choose names, and could take any one spelling away from the operator.
    std::string spelling = fmt::format("{}{}", kById, digits);
    while (!by_name(spelling, candidates).ids.empty()) spelling.insert(kById.size(), "0");
    return {fmt::format("{} for '{}'", spelling, as_text(each.name)), {each.id}};
  }
  return {};
}

}  // namespace

std::vector<uint32_t> resolve_reference(std::string_view kind, const std::string& word,
                                        const std::vector<Candidate>& candidates) {
  Reading named = by_name(word, candidates);
  Reading other = by_number(word, candidates);
  if (word.starts_with(kByName)) other = by_name(word.substr(kByName.size()), candidates);
  if (word.starts_with(kById)) {
    other =
        by_number(word.substr(std::min(word.find_first_not_of('0', kById.size()), word.size() - 1)),
                  candidates);
  }
  if (named.ids.empty()) return std::move(other.ids);
  if (other.ids.empty() || other.ids == named.ids) return std::move(named.ids);
  throw std::runtime_error(fmt::format("{} '{}' is ambiguous: give {}, or {}", kind, as_text(word),
                                       other.spelling, named.spelling));
}

uint32_t only_job(const std::vector<uint32_t>& ids) {
  if (ids.size() == 1) return ids[0];
  std::string list;
  for (const uint32_t id : ids) list += fmt::format("{}{}", list.empty() ? "" : ", ", id);
  throw std::runtime_error("several jobs have that name; give one of their numbers: " + list);
}

}  // namespace weir::api
