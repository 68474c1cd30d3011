#include "ctrl/http/json.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "ctrl/config/json_screen.hpp"
#include "ctrl/config/spelling.hpp"
#include "dataplane/base/text.hpp"

namespace weir::api {
namespace {

// Avoids ordered_json, which searches all earlier keys for each one.
nlohmann::json parse_object(const std::string& body) {
  nlohmann::json parsed;
  try {
    parsed = nlohmann::json::parse(config::screen_json(body));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    throw config::Error(
        fmt::format("the body is not JSON:{}", cause.substr(cause.find(']') + 1, 200)));
  }
  if (!parsed.is_object()) throw config::Error("the body must be a JSON object");
  return parsed;
}

std::string text_of(const std::string& key, const nlohmann::json& value) {
  if (value.is_structured() || value.is_null()) {
    throw config::Error(
        fmt::format("{}: expected a number, string or boolean, not {}", key, value.type_name()));
  }
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace

std::string to_body(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json parse_answer(std::string_view body) { return Json::parse(config::screen_json(body)); }

Fields::Fields(const std::string& body, const std::vector<std::string_view>& known) {
  if (body.empty()) return;
  const nlohmann::json object = parse_object(body);
  for (const auto& item : object.items()) {
    const std::string& key = item.key();
    if (std::ranges::find(known, key) == known.end()) {
      throw config::Error("unknown key " + config::quote(key) + config::suggest(key, known));
    }
    std::vector<std::string>& texts = values_[key];
    if (!item.value().is_array()) {
      texts.push_back(text_of(key, item.value()));
      continue;
    }
    for (const nlohmann::json& element : item.value()) texts.push_back(text_of(key, element));
  }
}

}  // namespace weir::api
