#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "base/text.hpp"
#include "plan/value.hpp"

namespace cogway::plan {

// A hole in a command or constant, filled when its task is ready.
struct Reference {
  enum class Kind {
    Parameter,
    // Facts of the run and the task.
    RunParameter,
    RunName,
    RunResourceName,
    RunId,
    RunCreated,
    RunStamp,   // The same instant, as 2023-07-06-21-18-31-563000.
    RunNumber,  // The id, as digits.
    Root,
    Workspace,
    CloudProject,
    CloudLocation,
    Nothing,
    TaskName,
    TaskId,
    PodName,
    InstanceSuffix,  // Of the step at the path `name`: empty unless a resume has changed that step.
    // The rest depend on where an attempt runs and keeps its files. Cache keys hold their numbers.
    InputUri = 100,
    InputPath,
    InputMetadata,
    InputList,
    OutputUri,
    OutputPath,
    OutputMetadata,
    OutputList,
    OutputParameterFile,
    ExecutorInput,
    ExecutorOutputFile,
    JobNumber = 200,  // The step's id, as digits.
    GpuCount,
    NodeRank,
    NodeAddress,  // Of the gang's member whose rank is `name`.
    NodePort,     // A free one, the same for the same `name` throughout the gang.
  };

  Kind kind = Kind::Parameter;
  std::string name;
  std::string key;       // One member of the metadata.
  int json_escapes = 0;  // How many JSON strings, one in another, the text will stand in.

  bool needs_files() const { return kind >= Kind::InputUri; }
};

using Filler = std::function<std::string(const Reference&)>;
using ReferenceVisitor = std::function<void(const Reference&)>;

// Text with holes. What fills a hole is never searched for further holes.
struct Text {
  std::vector<std::variant<std::string, Reference>> pieces;

  static Text literal(std::string text) { return {{std::move(text)}}; }
  static Text hole(Reference::Kind kind, std::string name = "") {
    return {{Reference{kind, std::move(name)}}};
  }
  Text& operator+=(const Text& more);
  Text& operator+=(std::string_view more);
  // The one hole that it consists of, if that is all there is.
  const Reference* as_reference() const;
  bool is_literal() const;
  // Whether any of its literal parts holds `part`.
  bool mentions(std::string_view part) const;
  std::string fill(const Filler& filler) const;
  void visit(const ReferenceVisitor& visitor) const;
};

// One element of a command, which may become none or several.
struct Argument {
  enum class Kind { Text, Concat, IfPresent };

  Kind kind = Kind::Text;
  Text text;
  std::string input;                // IfPresent's.
  std::vector<Argument> parts;      // What Concat joins, or IfPresent's "then".
  std::vector<Argument> otherwise;  // IfPresent's "else".

  void fill(const Values& inputs, const Filler& filler, Strings& argv) const;
  void visit(const std::function<void(const Text&)>& visitor) const;
};

// A constant whose strings, keys included, may have holes.
struct Shape {
  enum class Kind { Constant, Text, List, Object };

  Kind kind = Kind::Constant;
  Value constant;
  Text text;
  std::vector<Text> keys;
  std::vector<Shape> elements;

  static Shape of(Text text);
  // Reads each string of `json` with `parse`.
  static Shape of(const Json& json, const std::function<Text(std::string_view)>& parse);

  bool needs_files() const;
  Value fill(const Filler& filler) const;
  void visit(const ReferenceVisitor& visitor) const;
};

}  // namespace cogway::plan
