#pragma once

#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/json.hpp"

namespace cogway {

// How a YAML scalar without quotes gets its type.
enum class Scalars {
  PyYaml,      // YAML 1.1, as the SDKs write it: `yes` is a boolean and `1e-3` a string.
  Typed,       // As people mean it: `no` and `007` are strings and `1e-3` a number.
  Parameters,  // A map of parameters: Typed, but ambiguous scalars inside a parameter's value are errors.
  Literal,     // One list or map, which may be Python's: `None` is null, and ambiguous scalars are errors.
};

// A YAML or JSON file, parsed within the limits on nesting and alias expansion.
class Document {
 public:
  Document(std::string name, std::string text, Scalars scalars);
  // A value that comes from no file, and so has no lines.
  Document(std::string name, Json value);

  const std::string& name() const { return name_; }
  // The file's non-empty documents, in order.
  const std::deque<Json>& roots() const { return roots_; }

  // For replacing scalars, which keeps their places.
  std::deque<Json>& roots() { return roots_; }

  // "file:line:column" of a value within roots().
  std::string place_of(const Json& value) const;
  // A scalar within roots() as it was typed: "3.10" for the number 3.1.
  std::string spelling_of(const Json& value) const;

  struct Mark {
    size_t line = 0;
    size_t column = 0;
    std::string spelling;
  };

 private:
  const Mark* mark_of(const Json& value) const;

  std::string name_;
  std::string text_;
  std::deque<Json> roots_;
  // Only messages need positions, so a second pass finds them on demand.
  mutable std::optional<std::unordered_map<const Json*, Mark>> marks_;
};

}  // namespace cogway
