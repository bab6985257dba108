#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/document.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace cogway {

// A value in a Document, read with checks whose errors give its place. A field matches in camelCase
// and in snake_case, and an absent or null one reads as empty, as in protobuf's JSON.
class Node {
 public:
  Node(const Document& document, const Json& value)
      : document_(&document), value_(&value), nearest_(&value) {}

  explicit operator bool() const { return !value_->is_null(); }
  const Json& json() const { return *value_; }

  Node operator[](std::string_view field) const;
  // No value, in this one's place.
  Node absent(std::string_view name = "the value") const;
  // Refuses any field but these.
  const Node& only(std::span<const std::string_view> fields) const;
  const Node& only(std::initializer_list<std::string_view> fields) const {
    return only(std::span(fields.begin(), fields.size()));
  }

  std::vector<std::pair<std::string, Node>> entries() const;
  std::vector<Node> elements() const;

  std::string string() const;
  std::string required_string() const;
  // Any scalar, as it was typed.
  std::string spelling() const;
  Strings strings() const;
  bool boolean() const;
  double number() const;
  int64_t integer() const;
  // An enumeration given by name or by its position in `names`.
  size_t choice(std::initializer_list<std::string_view> names) const;

  // "file:line:column".
  std::string place() const { return document_->place_of(*nearest_); }

  template <typename... Args>
  [[noreturn]] void fail(std::format_string<Args...> format, Args&&... args) const {
    bad_input("{}: {}", place(), std::format(format, std::forward<Args>(args)...));
  }

  // Runs `read`, putting this place before the message of an Error that it throws.
  template <typename Read>
  auto locate(Read&& read) const {
    try {
      return std::forward<Read>(read)();
    } catch (const Error& error) {
      fail("{}", error.what());
    }
  }

 private:
  Node child(const Json& value, std::string_view name) const;
  void expect(bool holds, std::string_view kind) const;

  const Document* document_;
  const Json* value_;
  const Json* nearest_;  // The value itself or, if it is absent, its closest ancestor.
  std::string_view name_ = "the value";
};

}  // namespace cogway
