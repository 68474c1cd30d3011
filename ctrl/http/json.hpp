// Reading the JSON bodies of requests, and writing those of answers.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ctrl/config/error.hpp"

namespace weir::api {

using Json = nlohmann::ordered_json;

// One line of JSON, with its newline.
std::string to_body(const Json& json);
// Throws std::invalid_argument if it is nested too deep, or Json::exception.
Json parse_answer(std::string_view body);

// A request's JSON object. Values are taken as text, so 25000000000 and "25Gbit" are both rates.
class Fields {
 public:
  // Throws for any key but the `known`. An empty body has no fields.
  Fields(const std::string& body, const std::vector<std::string_view>& known);

  size_t size() const { return values_.size(); }

  template <typename Parse>
  auto find(const std::string& key, Parse parse) const {
    using Value = std::invoke_result_t<Parse, const std::string&>;
    if (!values_.contains(key)) return std::optional<Value>();
    return std::optional(require(key, parse));
  }

  template <typename Parse>
  auto require(const std::string& key, Parse parse) const {
    const auto values = require_list(key, parse);
    if (values.size() != 1) throw config::Error(key + ": expected one value");
    return static_cast<typename decltype(values)::value_type>(values[0]);
  }

  template <typename Parse>
  auto require_list(const std::string& key, Parse parse) const {
    if (!values_.contains(key)) throw config::Error("the body lacks the key '" + key + "'");
    std::vector<std::invoke_result_t<Parse, const std::string&>> parsed;
    try {
      for (const std::string& text : values_.at(key)) parsed.push_back(parse(text));
    } catch (const config::Error& error) {
      throw config::Error(key + ": " + error.what());
    }
    return parsed;
  }

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace weir::api
