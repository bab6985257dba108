#pragma once

#include "base/node.hpp"
#include "plan/call.hpp"

namespace cogway::formats::vertex {

// A CustomJob's JSON, filled in as far as a call allows. The holes that are left survive in its strings.
class Payload {
 public:
  // Throws NotKnownYet if its very structure comes from an earlier step.
  Payload(const plan::Text& text, const plan::Call& call);

  Node root() const { return {document_, document_.roots().front()}; }
  plan::Text text(const Node& node) const;
  // For a value that must be known now.
  const Node& known(const Node& node) const;

 private:
  Json parse(const plan::Text& text);
  std::string fill(const plan::Reference& reference, bool may_expand);
  std::string keep(plan::Reference hole);

  const plan::Call& call_;
  std::string sign_;  // No user's value can hold it.
  std::vector<plan::Reference> holes_;
  bool has_unknown_ = false;
  Document document_;
};

}  // namespace cogway::formats::vertex
