#pragma once

#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace cogway::cli {

// Exit statuses.
constexpr int kSucceeded = 0;
constexpr int kRunFailed = 1;
constexpr int kRefused = 2;
constexpr int kCanceled = 130;

// A reader that has gone is no reason to stop a run, so these ignore failures.
void print(std::string_view text);
void print_error(std::string_view text);
void print_json(const Json& document);

// From this call on SIGHUP is not fatal, and output for a terminal is then discarded.
void survive_hangup();
// After a hangup, standard error goes to this file if it was a terminal.
void set_hangup_log(std::string path);
bool has_hung_up();

// Whether standard error can be redrawn.
bool is_interactive();

enum class Color { Red = 31, Green = 32, Yellow = 33, Cyan = 36, Dim = 2 };
// For standard error.
std::string colored(std::string_view text, Color color);

// A step's output as one line without its escape sequences, cut to `width` columns.
std::string printable(std::string_view text, size_t width = SIZE_MAX);

std::string table(const std::vector<Strings>& rows);

void print_findings(const Findings& findings);

}  // namespace cogway::cli
