#pragma once

#include "store/runs.hpp"

namespace cogway::store {

struct Condition {
  enum class Test { Equal, NotEqual, Greater, AtLeast, Less, AtMost, Among, Holds };

  const char* column = nullptr;
  Test test = Test::Equal;
  Json value;  // An integer or a string; for Among, a list of those.
};

// Tables and columns are the program's own words. Values are only ever bound.
struct Search {
  const char* table = nullptr;
  std::vector<Condition> conditions;
  const char* order = "created";
  bool is_descending = false;
  Json after;  // A page's `last`. Unlike an offset it costs nothing, and new rows do not shift it.
  int64_t most = 0;
};

struct Page {
  Strings ids;
  int64_t total = 0;
  Json last;  // Null if no rows follow.
};

Page search(Database& database, const Search& wanted);

}  // namespace cogway::store
