#include "store/database.hpp"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "store/location.hpp"

namespace cogway::store {
namespace {

// About two minutes. Transactions last milliseconds, so short naps lose the least time.
constexpr int kMostBusyNaps = 60'000;

int nap_while_busy(void* /*context*/, int naps) {
  usleep(static_cast<useconds_t>(std::min(100 * (naps + 1), 2000)));
  return naps < kMostBusyNaps ? 1 : 0;
}

bool is_disk_full(sqlite3* connection) {
  const int cause = sqlite3_system_errno(connection);
  return sqlite3_errcode(connection) == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT ||
         sqlite3_extended_errcode(connection) == SQLITE_IOERR_SHMSIZE;
}

// Returns whether the database can be read.
bool open_connection(const std::string& name, int flags, sqlite3*& connection) {
  if (sqlite3_open_v2(name.c_str(), &connection,
                      flags | SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                      nullptr) != SQLITE_OK)
    return false;
  sqlite3_busy_handler(connection, nap_while_busy, nullptr);
  // SQLite does not wait by itself when several processes set up a new file at once.
  for (int naps = 0;
       sqlite3_exec(connection, "PRAGMA journal_mode=WAL", nullptr, nullptr, nullptr) != SQLITE_OK; ++naps) {
    if (sqlite3_errcode(connection) != SQLITE_BUSY || nap_while_busy(nullptr, naps) == 0) return false;
  }
  return true;
}

void call_replace_directory(sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
  const auto get_text = [&](int index) {
    const auto* text = reinterpret_cast<const char*>(sqlite3_value_text(arguments[index]));
    return std::string_view(text, static_cast<size_t>(sqlite3_value_bytes(arguments[index])));
  };
  const std::string result = replace_directory(get_text(0), get_text(1), get_text(2));
  sqlite3_result_text64(context, result.data(), result.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
}

}  // namespace

int64_t Row::integer() {
  return sqlite3_column_int64(statement_, column_++);
}

std::string Row::text() {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  const auto size = static_cast<size_t>(sqlite3_column_bytes(statement_, column_++));
  return bytes == nullptr ? std::string() : std::string(bytes, size);
}

Database::Database(std::string path) : path_(std::move(path)) {
  try {
    open();
  } catch (const StateFailure&) {
    close();
    throw;
  }
}

void Database::open() {
  if (!open_connection(path_, 0, connection_)) {
    if (!is_disk_full(connection_)) fail();
    // There is no space for the WAL index. SQLite then keeps it in memory, and can read but not write.
    close();
    // Opening an existing one would drop the locks of this process's other connections.
    try_open(path_ + "-shm", O_WRONLY | O_CREAT | O_EXCL);
    const std::string escaped =
        replace_all(replace_all(replace_all(path_, "%", "%25"), "?", "%3F"), "#", "%23");
    if (!open_connection("file:" + escaped + "?readonly_shm=1", SQLITE_OPEN_URI, connection_)) fail();
  }
  sqlite3_create_function(connection_, "replace_directory", 3, SQLITE_UTF8, nullptr, call_replace_directory,
                          nullptr, nullptr);
  // Cache keys are looked up in no order, so their index should fit in memory. It only takes what is used.
  script("PRAGMA synchronous=NORMAL; PRAGMA cache_size=-16000");
}

void Database::close() {
  for (const auto& entry : statements_) sqlite3_finalize(entry.second);
  statements_.clear();
  sqlite3_close(std::exchange(connection_, nullptr));
}

Database::Cursor::Cursor(Database& database, const char* sql, std::span<const Argument> arguments) {
  sqlite3_stmt*& prepared = database.statements_[sql];
  if (prepared == nullptr &&
      sqlite3_prepare_v2(database.connection_, sql, -1, &prepared, nullptr) != SQLITE_OK) {
    database.fail();
  }
  statement = prepared;
  int position = 0;
  for (const auto& argument : arguments) {
    ++position;
    if (const auto* number = std::get_if<int64_t>(&argument)) {
      sqlite3_bind_int64(statement, position, *number);
    } else if (const auto* text = std::get_if<std::string_view>(&argument)) {
      sqlite3_bind_text64(statement, position, text->empty() ? "" : text->data(), text->size(), SQLITE_STATIC,
                          SQLITE_UTF8);
    } else {
      const std::string_view bytes = std::get<Blob>(argument).bytes;
      sqlite3_bind_blob64(statement, position, bytes.data(), bytes.size(), SQLITE_STATIC);
    }
  }
}

Database::Cursor::~Cursor() {
  sqlite3_reset(statement);
}

bool Database::step(sqlite3_stmt* statement) {
  const int status = sqlite3_step(statement);
  if (status != SQLITE_ROW && status != SQLITE_DONE) fail();
  return status == SQLITE_ROW;
}

void Database::run(const char* sql, Arguments arguments) {
  const Cursor cursor(*this, sql, arguments);
  step(cursor.statement);
}

int64_t Database::write(const char* sql, Arguments arguments) {
  begin();
  run(sql, arguments);
  return sqlite3_changes(connection_);
}

int64_t Database::insert(const char* sql, Arguments arguments) {
  write(sql, arguments);
  return sqlite3_last_insert_rowid(connection_);
}

void Database::each_of_query(const std::string& sql, const std::vector<Argument>& arguments,
                             const std::function<void(Row&)>& visit) {
  const auto forget = [this](const char* text) {
    sqlite3_finalize(statements_[text]);
    statements_.erase(text);
  };
  const std::unique_ptr<const char, decltype(forget)> text(sql.c_str(), forget);
  const Cursor cursor(*this, text.get(), arguments);
  while (step(cursor.statement)) {
    Row row(cursor.statement);
    visit(row);
  }
}

void Database::script(const char* sql) {
  if (sqlite3_exec(connection_, sql, nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

void Database::begin() {
  if (sqlite3_get_autocommit(connection_) != 0) run("BEGIN IMMEDIATE");
}

void Database::commit(bool flush) {
  if (sqlite3_get_autocommit(connection_) == 0) run("COMMIT");
  if (!flush) return;
  sqlite3_file* journal = nullptr;
  sqlite3_file_control(connection_, "main", SQLITE_FCNTL_JOURNAL_POINTER, static_cast<void*>(&journal));
  if (journal != nullptr && journal->pMethods != nullptr &&
      journal->pMethods->xSync(journal, SQLITE_SYNC_NORMAL) != SQLITE_OK) {
    throw StateFailure(std::format("cannot flush {} to disk. Check the disk's space and health", path_));
  }
}

void Database::roll_back() {
  if (sqlite3_get_autocommit(connection_) == 0) run("ROLLBACK");
}

void Database::fail() const {
  const int code = sqlite3_errcode(connection_);
  const bool is_read_only_fallback =
      code == SQLITE_READONLY &&
      sqlite3_uri_boolean(sqlite3_db_filename(connection_, "main"), "readonly_shm", 0) != 0;
  if (is_disk_full(connection_) || is_read_only_fallback) {
    throw StateFailure(std::format(
        "cannot write {}: the disk is full. What was recorded is safe. Free some space first", path_));
  }
  const bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
  throw StateFailure(
      std::format("cannot use {}: {}{}", path_, sqlite3_errmsg(connection_),
                  is_damaged ? ". Restore it from a backup, or salvage it with sqlite3's .recover" : ""));
}

}  // namespace cogway::store
