#include "tools/weir/doctor/finding.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "dataplane/base/text.hpp"

namespace weir::doctor {
namespace {

const char* name(Level level) {
  return std::array{"ok", "warning", "failure"}.at(static_cast<size_t>(level));
}

std::string count_of(const Findings& findings, Level level) {
  const auto count = std::ranges::count(findings, level, &Finding::level);
  return fmt::format("{} {}{}", count, name(level), count == 1 ? "" : "s");
}

}  // namespace

bool has_failure(const Findings& findings) {
  return std::ranges::find(findings, Level::kFailure, &Finding::level) != findings.end();
}

std::string to_text(const Findings& findings) {
  const auto line = [](const char* level, const std::string& check, const std::string& message) {
    return fmt::format("{:<9}{:<13}{}\n", level, check, message);
  };
  std::string text;
  for (const Finding& finding : findings) {
    text += line(name(finding.level), finding.check, finding.message);
    if (!finding.remedy.empty()) text += line("", "", "Remedy: " + finding.remedy);
  }
  return fmt::format("{}\n{}, {}\n", text, count_of(findings, Level::kFailure),
                     count_of(findings, Level::kWarning));
}

std::string to_json(const Findings& findings) {
  using Json = nlohmann::ordered_json;
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"check", finding.check},
                    {"level", name(finding.level)},
                    {"message", finding.message},
                    {"remedy", finding.remedy}});
  }
  const Json report = {{"version", 1}, {"ok", !has_failure(findings)}, {"findings", list}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace weir::doctor
