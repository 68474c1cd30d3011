// One setting, from an argument or else from an environment variable.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weir::host {

// Its parsers throw an Error that names it and shows its value.
class Variable {
 public:
  // Blanks around the value are ignored, and an empty value counts as none.
  explicit Variable(std::string name, const char* argument = nullptr);

  explicit operator bool() const { return !value_.empty(); }
  const std::string& name() const { return name_; }
  const std::string& text() const { return value_; }
  std::string lowercase() const;

  long integer(long least, long most) const { return integer(value_, least, most); }
  // Of a part of the value.
  long integer(std::string_view part, long least, long most) const;
  double seconds() const;
  bool flag() const;

  [[noreturn]] void reject(std::string_view expectation) const;

 private:
  std::string name_;
  std::string value_;
};

std::string_view trim(std::string_view text);

}  // namespace weir::host
