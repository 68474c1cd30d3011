// Strict, typed access to a document. Every error names the file, the line and the setting.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ctrl/config/document.hpp"
#include "ctrl/config/error.hpp"
#include "ctrl/config/units.hpp"

namespace weir::config {

inline constexpr uint64_t kFileVersion = 1;

using Words = std::vector<std::string_view>;
class Fields;

// A position in a document. The document must outlive it.
class Value {
 public:
  explicit Value(const Document& document);

  [[noreturn]] void fail(const std::string& cause) const;

  bool is_list() const { return node_->kind == Document::Node::Kind::kList; }
  bool is_map() const { return node_->kind == Document::Node::Kind::kMap; }

  const std::string& text() const;
  // A path, which is relative to the file's folder.
  std::string path() const;
  // The index of the value among `words`, in any letter case.
  size_t choice(const Words& words) const;

  // Runs `parser` on the text, and adds the file, line and setting to any Error.
  template <typename Parser>
  auto parse(Parser parser) const {
    const std::string& written = text();
    try {
      return parser(written);
    } catch (const Error& error) {
      fail(error.what());
    }
  }

  template <typename Integer>
  Integer integer(uint64_t min = 0, uint64_t max = std::numeric_limits<Integer>::max()) const {
    return static_cast<Integer>(parse([&](auto& text) { return parse_integer(text, min, max); }));
  }

  // The items of a list. Any other value is a list of one, and no value is an empty list.
  std::vector<Value> items() const;
  // A map with these keys at most. Their letter case, '_' and '-' do not matter.
  Fields fields(const Words& keys) const;
  // The same for a whole file, which also has a version, and "x-" keys to hold anchors.
  Fields file_fields(Words keys) const;
  // Named entries: a map from the names, or a list of maps with the key "name". Names must differ
  // by more than letter case.
  using Named = std::vector<std::pair<std::string, Value>>;
  Named named() const;

  // Finds a setting by its keys, names and list indexes, or else its nearest ancestor. Errors from
  // the result name the whole setting.
  Value locate(const std::vector<std::string>& steps) const;

 private:
  Value child(const Document::Node::Entry& entry, std::string_view step) const;
  std::optional<Value> find(std::string_view key) const;
  void expect_map() const;

  const Document* document_;
  const Document::Node* node_;
  uint32_t line_;
  std::string setting_;
  bool has_name_key_ = false;
};

class Fields {
 public:
  std::optional<Value> get(std::string_view key) const;
  Value require(std::string_view key) const;
  // Value::items() and named() of the key's value. Both are empty if the key is absent.
  std::vector<Value> items(std::string_view key) const {
    const auto value = get(key);
    return value ? value->items() : std::vector<Value>();
  }
  Value::Named named(std::string_view key) const {
    const auto value = get(key);
    return value ? value->named() : Value::Named();
  }

  // Each leaves the target as it is if the key is absent.
  template <typename Target, typename Parser>
  void read(std::string_view key, Target& target, Parser parser) const {
    if (const auto value = get(key)) target = value->parse(parser);
  }
  template <typename Integer>
  void read_integer(std::string_view key, Integer& target, uint64_t min = 0,
                    uint64_t max = std::numeric_limits<Integer>::max()) const {
    if (const auto value = get(key)) target = value->integer<Integer>(min, max);
  }

 private:
  friend class Value;
  explicit Fields(Value map) : map_(std::move(map)) {}

  Value map_;
  std::vector<std::pair<std::string_view, Value>> values_;
};

inline constexpr std::array<std::string_view, 3> kAutoOnOff = {"auto", "on", "off"};

// The enum's values must be in the order of kAutoOnOff.
template <typename Enum>
Enum read_auto_on_off(const Value& value) {
  try {
    return parse_bool(value.text()) ? Enum::kOn : Enum::kOff;
  } catch (const Error&) {
    return static_cast<Enum>(value.choice({kAutoOnOff.begin(), kAutoOnOff.end()}));
  }
}

}  // namespace weir::config
