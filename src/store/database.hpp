#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace cogway::store {

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  // Each call takes the next column.
  int64_t integer();
  std::string text();

 private:
  sqlite3_stmt* statement_;
  int column_ = 0;
};

struct Blob {
  std::string_view bytes;
};
using Argument = std::variant<int64_t, std::string_view, Blob>;
using Arguments = std::initializer_list<Argument>;

// A SQLite connection. The first write opens a transaction, which lasts until commit(); one that is
// still open at the end is rolled back. SQL must be a literal: its address finds its prepared statement.
class Database {
 public:
  explicit Database(std::string path);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database() { close(); }

  void open();
  void close();

  // Returns the number of rows changed.
  int64_t write(const char* sql, Arguments arguments = {});
  // Returns the new row's id.
  int64_t insert(const char* sql, Arguments arguments);
  void script(const char* sql);

  template <typename Visit>
  void each(const char* sql, Arguments arguments, Visit visit) {
    const Cursor cursor(*this, sql, arguments);
    while (step(cursor.statement)) {
      Row row(cursor.statement);
      visit(row);
    }
  }

  template <typename Read>
  auto rows(const char* sql, Arguments arguments, Read read) {
    std::vector<std::invoke_result_t<Read, Row&>> results;
    each(sql, arguments, [&](Row& row) { results.push_back(read(row)); });
    return results;
  }

  template <typename Read>
  auto first(const char* sql, Arguments arguments, Read read) {
    auto results = rows(sql, arguments, read);
    return results.empty() ? std::nullopt : std::optional(std::move(results.front()));
  }

  // For SQL that is put together as the program runs, and so is prepared each time.
  void each_of_query(const std::string& sql, const std::vector<Argument>& arguments,
                     const std::function<void(Row&)>& visit);

  // Shuts out other writers, so that what is read next stays true until commit().
  void begin();
  // Survives the death of the process, and a power cut too if `flush` is set.
  void commit(bool flush = false);
  void roll_back();

 private:
  struct Cursor {
    Cursor(Database& database, const char* sql, std::span<const Argument> arguments);
    Cursor(const Cursor&) = delete;
    Cursor& operator=(const Cursor&) = delete;
    ~Cursor();
    sqlite3_stmt* statement;
  };

  bool step(sqlite3_stmt* statement);
  void run(const char* sql, Arguments arguments = {});
  [[noreturn]] void fail() const;

  std::string path_;
  sqlite3* connection_ = nullptr;
  std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

inline int64_t integer_of(Row& row) {
  return row.integer();
}
inline std::string text_in(Row& row) {
  return row.text();
}

}  // namespace cogway::store
