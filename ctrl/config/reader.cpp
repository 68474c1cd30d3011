#include "ctrl/config/reader.hpp"

#include <algorithm>
#include <filesystem>
#include <unordered_map>

#include "ctrl/config/spelling.hpp"
#include "dataplane/base/text.hpp"

namespace weir::config {
namespace {

using Node = Document::Node;

// Makes max_jobs, Max-Jobs and maxJobs the same key.
std::string canonical(std::string_view key) {
  std::string plain = lower(key);
  std::erase_if(plain, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return plain;
}

std::optional<size_t> index_of(std::string_view word, const Words& words) {
  if (const auto exact = std::ranges::find(words, word); exact != words.end()) {
    return exact - words.begin();
  }
  const auto found = std::ranges::find(words, canonical(word), canonical);
  if (found == words.end()) return std::nullopt;
  return found - words.begin();
}

// Never quotes a scalar, because one that stands in a map's place may be a secret token.
std::string describe(const Node& node) {
  if (node.kind == Node::Kind::kList) return "a list";
  if (node.kind == Node::Kind::kMap) return "a map";
  return node.text.find(':') == std::string::npos ? "a single value"
                                                  : "a single value; a ':' needs a space after it";
}

std::string join(const std::string& setting, std::string_view step) {
  return setting.empty() ? std::string(step) : setting + '.' + std::string(step);
}

}  // namespace

Value::Value(const Document& document)
    : document_(&document), node_(&document.root()), line_(node_->line) {}

void Value::fail(const std::string& cause) const {
  document_->fail(line_, setting_.empty() ? cause : setting_ + ": " + cause);
}

Value Value::child(const Node::Entry& entry, std::string_view step) const {
  Value value(*document_);
  value.node_ = entry.value;
  value.line_ = (entry.key != nullptr ? entry.key : entry.value)->line;
  value.setting_ = join(setting_, step);
  return value;
}

std::optional<Value> Value::find(std::string_view key) const {
  if (!is_map()) return std::nullopt;
  const std::string wanted = canonical(key);
  for (const Node::Entry& entry : node_->entries) {
    if (canonical(entry.key->text) == wanted) return child(entry, key);
  }
  return std::nullopt;
}

void Value::expect_map() const {
  if (!is_map() && node_->kind != Node::Kind::kNull) {
    fail("expected keys with values, and found " + describe(*node_));
  }
}

const std::string& Value::text() const {
  if (is_list() || is_map()) fail("expected a single value, and found " + describe(*node_));
  if (node_->text.empty()) fail("has no value");
  if (node_->text.starts_with("\u201c") || node_->text.starts_with("\u2018")) {
    fail("has typographic quotes; YAML needs straight ones");
  }
  return node_->text;
}

std::string Value::path() const {
  const std::filesystem::path folder = std::filesystem::absolute(document_->file()).parent_path();
  return (folder / text()).string();
}

size_t Value::choice(const Words& words) const {
  const auto index = index_of(text(), words);
  if (!index) fail("unknown value " + quote(text()) + suggest(text(), words));
  return *index;
}

std::vector<Value> Value::items() const {
  if (node_->kind == Node::Kind::kNull) return {};
  if (!is_list()) return {*this};
  std::vector<Value> items;
  for (const Node::Entry& entry : node_->entries) {
    items.push_back(child(entry, std::to_string(items.size())));
  }
  return items;
}

Fields Value::fields(const Words& keys) const {
  expect_map();
  Words known = keys;
  if (has_name_key_) known.emplace_back("name");
  Fields fields(*this);
  for (const Node::Entry& entry : node_->entries) {
    const std::string& key = entry.key->text;
    if (setting_.empty() && lower(key).starts_with("x-")) continue;
    Value at_key = *this;
    at_key.line_ = entry.key->line;
    const auto index = index_of(key, known);
    if (!index) {
      // Hide what follows a ':', since that value may be a secret token.
      const std::string word = key.substr(0, key.find(':'));
      at_key.fail("unknown key " + quote(word) +
                  (word == key ? suggest(key, known) : "; a ':' needs a space after it"));
    }
    const auto earlier = fields.get(known[*index]);
    if (!earlier) {
      fields.values_.emplace_back(known[*index], child(entry, known[*index]));
    } else if (!entry.merged) {
      at_key.fail(
          fmt::format("duplicate key {}, first set on line {}", quote(key), earlier->line_));
    }
  }
  return fields;
}

Fields Value::file_fields(Words keys) const {
  // The version comes first, since it explains any unknown keys.
  if (const auto version = find("version")) {
    const auto number = version->integer<uint32_t>();
    if (number != kFileVersion) {
      version->fail(fmt::format("the file has version {}, and this weir reads version {}", number,
                                kFileVersion));
    }
  }
  keys.insert(keys.begin(), "version");
  Fields all = fields(keys);
  if (!all.get("version"))
    fail(fmt::format("the file has no version; add 'version: {}'", kFileVersion));
  return all;
}

Value::Named Value::named() const {
  if (!is_list()) expect_map();
  Named things;
  std::unordered_map<std::string, uint32_t> lines;
  for (const Node::Entry& entry : node_->entries) {
    Value place = child(entry, "");
    place.setting_ = setting_;
    std::string name;
    if (!is_list()) {
      name = entry.key->text;
    } else if (const auto name_key = place.find("name")) {
      name = name_key->text();
    } else {
      place.fail("each item of the list needs a 'name'");
    }
    try {
      check_name(name);
    } catch (const Error& error) {
      place.fail(error.what());
    }
    const auto [first, is_new] = lines.emplace(lower(name), place.line_);
    if (!is_new && entry.merged) continue;
    if (!is_new) {
      place.fail(
          fmt::format("duplicate name {}, first used on line {}", quote(name), first->second));
    }
    things.emplace_back(name, child(entry, name)).second.has_name_key_ = is_list();
  }
  return things;
}

Value Value::locate(const std::vector<std::string>& steps) const {
  Value nearest = *this;
  std::string setting = setting_;
  bool lost = false;
  for (const std::string& step : steps) {
    setting = join(setting, step);
    if (lost) continue;
    std::optional<Value> next = nearest.find(step);
    for (const Value& item : nearest.is_list() ? nearest.items() : std::vector<Value>{}) {
      const auto name = item.find("name");
      if (name ? name->text() == step : item.setting_.ends_with('.' + step)) next = item;
    }
    lost = !next;
    if (next) nearest = *next;
  }
  nearest.setting_ = setting;
  return nearest;
}

std::optional<Value> Fields::get(std::string_view key) const {
  for (const auto& [name, value] : values_) {
    if (name == key) return value;
  }
  return std::nullopt;
}

Value Fields::require(std::string_view key) const {
  const auto value = get(key);
  if (!value) map_.fail("lacks the key " + quote(key));
  return *value;
}

}  // namespace weir::config
