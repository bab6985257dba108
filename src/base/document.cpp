#include "base/document.hpp"

#include <yaml.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "base/yaml_scalar.hpp"

namespace cogway {
namespace {

// What aliases may add to a file. A value weighs its text plus the memory of an empty one.
constexpr size_t kMaxAliasWeight = size_t{32} << 20;
constexpr size_t kValueWeight = 64;
constexpr size_t kLeastSectionBytes = size_t{64} << 10;
constexpr size_t kMostSections = 8;

// libyaml's events, one at a time.
class YamlEvents {
 public:
  YamlEvents(const std::string& name, std::string_view text) : name_(name), text_(text) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  }
  YamlEvents(const YamlEvents&) = delete;
  YamlEvents& operator=(const YamlEvents&) = delete;
  ~YamlEvents() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  yaml_event_type_t next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    if (parser_.error == YAML_READER_ERROR) {
      const auto line = std::ranges::count(text_.substr(0, parser_.problem_offset), '\n') + 1;
      bad_input("{}:{}: not text: {}. Save the file as UTF-8", name_, line, parser_.problem);
    }
    const auto& [index, line, column] = parser_.problem_mark;
    std::string context;
    if (parser_.context != nullptr) {
      context = std::format(" ({}, line {})", parser_.context, parser_.context_mark.line + 1);
    }
    bad_input("{}:{}:{}: broken YAML: {}{}. {}", name_, line + 1, column + 1, parser_.problem, context,
              advice());
  }

  // What copying from a web page or a chat brings along is hard to see.
  std::string_view advice() const {
    if (contains(text_, ":\xC2\xA0") || contains(text_, "\n\xC2\xA0"))
      return "The file has no-break spaces. Replace them with plain ones";
    if (text_.starts_with("```")) return "Remove the Markdown fence (```) around it";
    return "Check the indentation (spaces, not tabs), quotes and brackets";
  }

  const yaml_event_t& event() const { return event_; }
  std::string_view scalar() const {
    return {reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length};
  }
  [[noreturn]] void fail(std::string_view problem) const {
    bad_input("{}:{}:{}: {}", name_, event_.start_mark.line + 1, event_.start_mark.column + 1, problem);
  }

 private:
  const std::string& name_;
  std::string_view text_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
};

std::string text_or_empty(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

class YamlReader {
 public:
  YamlReader(YamlEvents& events, Scalars scalars, size_t alias_weight)
      : events_(events), scalars_(scalars), alias_weight_(alias_weight) {}

  // Reads the value that begins at the current event.
  Json value(size_t depth) {
    const auto& event = events_.event();
    if (event.type == YAML_ALIAS_EVENT) return expand(text_or_empty(event.data.alias.anchor), depth);
    reach(depth);
    const size_t weight_before = std::exchange(weight_, weight_ + kValueWeight);
    const size_t deepest_before = std::exchange(deepest_, depth);
    const bool was_in_flow = is_in_flow_;
    std::string anchor;
    Json result;
    if (event.type == YAML_SCALAR_EVENT) {
      anchor = text_or_empty(event.data.scalar.anchor);
      result = scalar(depth);
    } else if (event.type == YAML_SEQUENCE_START_EVENT) {
      anchor = text_or_empty(event.data.sequence_start.anchor);
      is_in_flow_ = event.data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
      result = Json::array();
      while (events_.next() != YAML_SEQUENCE_END_EVENT) result.push_back(value(depth + 1));
    } else {
      anchor = text_or_empty(event.data.mapping_start.anchor);
      is_in_flow_ = event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
      result = mapping(depth);
    }
    is_in_flow_ = was_in_flow;
    if (!anchor.empty()) {
      spend(weight_ - weight_before);
      anchors_[anchor] = {result, weight_ - weight_before, deepest_ - depth};
    }
    deepest_ = std::max(deepest_, deepest_before);
    return result;
  }

 private:
  struct Anchor {
    Json value;
    size_t weight = 0;
    size_t height = 0;
  };

  // Whether a value at `depth` is inside a parameter's list or map.
  bool is_nested_value(size_t depth) const {
    return scalars_ == Scalars::Literal || (scalars_ == Scalars::Parameters && depth > 2);
  }

  void reject_python_escapes() const {
    for (const auto* escape : {R"(\\)", R"(\n)", R"(\r)", R"(\t)", R"(\u)", R"(\x)"}) {
      if (contains(events_.scalar(), escape))
        events_.fail(
            std::format("{} in single quotes is ambiguous. Use double quotes and JSON's escapes", escape));
    }
  }

  Json scalar(size_t depth) {
    const auto& details = events_.event().data.scalar;
    weight_ += details.length;
    const std::string tag = text_or_empty(details.tag);
    if (scalars_ == Scalars::Literal && details.style == YAML_SINGLE_QUOTED_SCALAR_STYLE)
      reject_python_escapes();
    if (tag.empty() ? details.style != YAML_PLAIN_SCALAR_STYLE : tag == YAML_STR_TAG) return events_.scalar();
    if (!tag.empty() && !tag.starts_with("tag:yaml.org,2002:")) {
      events_.fail(std::format("the YAML tag {} means nothing here. Put the value in quotes", excerpt(tag)));
    }
    if (!is_nested_value(depth))
      return plain_scalar(events_.scalar(), scalars_ == Scalars::PyYaml ? scalars_ : Scalars::Typed);
    if (const auto real = tag == YAML_FLOAT_TAG ? parse_double(events_.scalar()) : std::nullopt) return *real;
    if (!tag.empty()) return plain_scalar(events_.scalar(), Scalars::PyYaml);
    try {
      return parse_nested_scalar(events_.scalar(), scalars_, is_in_flow_);
    } catch (const Error& error) {
      events_.fail(error.what());
    }
  }

  Json mapping(size_t depth) {
    Json result = Json::object();
    Json merged = Json::array();
    const bool requires_values = is_nested_value(depth + 1) && is_in_flow_;
    while (events_.next() != YAML_MAPPING_END_EVENT) {
      if (events_.event().type != YAML_SCALAR_EVENT) events_.fail("a key must be plain text");
      std::string key(events_.scalar());
      weight_ += key.size();
      const bool is_merge = key == "<<" && events_.event().data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
      if (result.contains(key))
        events_.fail(std::format("the key '{}' appears twice. Remove one", excerpt(key)));
      events_.next();
      // YAML reads {a:1} and {a=1} as one key with a null value.
      if (requires_values && events_.event().type == YAML_SCALAR_EVENT && events_.scalar().empty() &&
          events_.event().data.scalar.style == YAML_PLAIN_SCALAR_STYLE)
        events_.fail(std::format("the key '{}' has no value. Write KEY: VALUE, with a space", excerpt(key)));
      Json element = value(depth + 1);
      if (!is_merge) {
        result[std::move(key)] = std::move(element);
      } else {
        merged = element.is_array() ? std::move(element) : Json::array({std::move(element)});
      }
    }
    for (auto& source : merged) {
      if (!source.is_object()) events_.fail("'<<' takes a map or a list of maps");
      for (auto entry = source.begin(); entry != source.end(); ++entry)
        result.emplace(entry.key(), std::move(*entry));
    }
    return result;
  }

  Json expand(const std::string& name, size_t depth) {
    const auto found = anchors_.find(name);
    if (found == anchors_.end())
      events_.fail(std::format("the alias *{} has no anchor before it", excerpt(name)));
    const Anchor& anchor = found->second;
    reach(depth + anchor.height);
    spend(anchor.weight);
    weight_ += anchor.weight;
    deepest_ = std::max(deepest_, depth + anchor.height);
    return anchor.value;
  }

  void reach(size_t depth) const {
    if (depth > kMaxNesting)
      events_.fail(std::format("nested deeper than the limit of {} levels", kMaxNesting));
  }

  void spend(size_t weight) {
    copied_ += weight;
    if (copied_ > alias_weight_) {
      events_.fail(std::format("YAML aliases expand past the limit of {} MiB. Use fewer aliases of aliases",
                               kMaxAliasWeight >> 20));
    }
  }

  YamlEvents& events_;
  Scalars scalars_;
  size_t alias_weight_;
  std::map<std::string, Anchor> anchors_;
  size_t weight_ = 0;
  size_t copied_ = 0;
  size_t deepest_ = 0;
  bool is_in_flow_ = false;
};

std::deque<Json> read_yaml(const std::string& name, std::string_view text, Scalars scalars,
                           size_t alias_weight) {
  std::deque<Json> roots;
  YamlEvents events(name, text);
  YamlReader reader(events, scalars, alias_weight);
  for (auto type = events.next(); type != YAML_STREAM_END_EVENT; type = events.next()) {
    if (type != YAML_DOCUMENT_START_EVENT) continue;
    events.next();
    Json root = reader.value(1);
    if (!root.is_null()) roots.push_back(std::move(root));
  }
  return roots;
}

// Cuts before each key of the first document's top level that has its value on the lines below.
std::vector<std::string_view> sections_of(std::string_view text) {
  std::vector<std::string_view> sections;
  size_t start = 0;
  for (size_t at = text.find('\n'); at != std::string_view::npos && sections.size() < kMostSections;
       at = text.find('\n', at)) {
    const std::string_view rest = text.substr(++at);
    if (rest.starts_with("---") || rest.starts_with("...")) break;
    if (rest.empty() || std::islower(static_cast<unsigned char>(rest.front())) == 0 ||
        at - start < kLeastSectionBytes)
      continue;
    if (!rest.substr(0, rest.find('\n')).ends_with(':')) continue;
    sections.push_back(text.substr(start, at - start));
    start = at;
  }
  sections.push_back(text.substr(start));
  return sections;
}

// A large file's sections are read side by side. Nothing if they have anchors, do not stand alone or have a
// fault: reading the whole then gives the meaning, or the fault's place.
std::optional<std::deque<Json>> read_sections(const std::string& name, std::string_view text,
                                              Scalars scalars) {
  const auto sections = sections_of(text);
  if (sections.size() == 1) return std::nullopt;
  std::vector<std::deque<Json>> parts(sections.size());
  try {
    in_parallel(parts.size(), parts.size(),
                [&](size_t i) { parts[i] = read_yaml(name, sections[i], scalars, 0); });
  } catch (const Error&) {
    return std::nullopt;
  }
  Json whole = Json::object();
  for (std::deque<Json>& part : parts) {
    if (part.empty() || !part.front().is_object() || (part.size() > 1 && &part != &parts.back()))
      return std::nullopt;
    auto& keys = part.front().get_ref<Json::object_t&>();
    whole.get_ref<Json::object_t&>().merge(keys);
    if (!keys.empty()) return std::nullopt;
  }
  parts.back().front() = std::move(whole);
  return std::move(parts.back());
}

// The library's tree builder, stopped by deep nesting and repeated keys. The YAML pass then says where.
class JsonReader : public nlohmann::detail::json_sax_dom_parser<Json> {
 public:
  explicit JsonReader(Json& root) : json_sax_dom_parser(root, false) {}

  bool start_object(size_t size) { return enter() && json_sax_dom_parser::start_object(size); }
  bool start_array(size_t size) { return enter() && json_sax_dom_parser::start_array(size); }
  bool end_object() { return leave() && json_sax_dom_parser::end_object(); }
  bool end_array() { return leave() && json_sax_dom_parser::end_array(); }
  bool key(std::string& key) {
    keys_.back().push_back(key);
    return json_sax_dom_parser::key(key);
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    syntax_error = error.what();
    return false;
  }

  std::string syntax_error;

 private:
  bool enter() {
    keys_.emplace_back();
    return keys_.size() <= kMaxNesting;
  }
  bool leave() {
    Strings keys = std::move(keys_.back());
    keys_.pop_back();
    std::ranges::sort(keys);
    return std::ranges::adjacent_find(keys) == keys.end();
  }

  std::vector<Strings> keys_;
};

using Marks = std::unordered_map<const Json*, Document::Mark>;

Document::Mark mark_here(const YamlEvents& events) {
  return {events.event().start_mark.line + 1, events.event().start_mark.column + 1, {}};
}

// Follows the events of one value beside the tree that was built from them.
void find_marks(YamlEvents& events, const Json& value, Document::Mark mark, Marks& marks) {
  const auto type = events.event().type;
  if (type == YAML_SCALAR_EVENT && !value.is_string()) mark.spelling = events.scalar();
  marks.emplace(&value, std::move(mark));
  if (type == YAML_SEQUENCE_START_EVENT) {
    for (size_t i = 0; events.next() != YAML_SEQUENCE_END_EVENT; ++i) {
      find_marks(events, value.is_array() && i < value.size() ? value[i] : member({}, ""), mark_here(events),
                 marks);
    }
  } else if (type == YAML_MAPPING_START_EVENT) {
    while (events.next() == YAML_SCALAR_EVENT) {
      const Json& element = member(value, events.scalar());
      Document::Mark key_mark = mark_here(events);
      events.next();
      find_marks(events, element, std::move(key_mark), marks);
    }
  }
}

}  // namespace

Document::Document(std::string name, std::string text, Scalars scalars)
    : name_(std::move(name)), text_(std::move(text)) {
  const size_t first = text_.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first != std::string::npos && text_[first] == '{') {
    JsonReader reader(roots_.emplace_back());
    if (Json::sax_parse(text_, &reader)) return;
    roots_.clear();
    if (lowercase(name_).ends_with(".json") && !reader.syntax_error.empty()) {
      const std::string cause = reader.syntax_error.substr(reader.syntax_error.find("] ") + 2);
      bad_input("{}: broken JSON: {}", name_, excerpt(cause, 240));
    }
  }
  if (scalars == Scalars::PyYaml && lowercase(name_).ends_with(".json")) scalars = Scalars::Typed;
  auto roots = read_sections(name_, text_, scalars);
  roots_ = roots ? std::move(*roots) : read_yaml(name_, text_, scalars, kMaxAliasWeight);
}

Document::Document(std::string name, Json value) : name_(std::move(name)) {
  roots_.push_back(std::move(value));
}

const Document::Mark* Document::mark_of(const Json& value) const {
  if (!marks_) {
    marks_.emplace();
    YamlEvents events(name_, text_);
    try {
      for (auto root = roots_.begin(); root != roots_.end();) {
        const auto type = events.next();
        if (type == YAML_STREAM_END_EVENT) break;
        if (type != YAML_DOCUMENT_START_EVENT) continue;
        const bool is_empty = events.next() == YAML_SCALAR_EVENT && !root->is_primitive();
        if (!is_empty) find_marks(events, *root++, mark_here(events), *marks_);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): some JSON is not YAML; the marks so far hold.
    }
    marks_->erase(&member({}, ""));
  }
  const auto found = marks_->find(&value);
  return found == marks_->end() ? nullptr : &found->second;
}

std::string Document::place_of(const Json& value) const {
  const Mark* mark = mark_of(value);
  return mark == nullptr ? name_ : std::format("{}:{}:{}", name_, mark->line, mark->column);
}

std::string Document::spelling_of(const Json& value) const {
  const Mark* mark = value.is_string() ? nullptr : mark_of(value);
  return mark == nullptr || mark->spelling.empty() ? text_of(value) : mark->spelling;
}

}  // namespace cogway
