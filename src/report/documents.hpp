#pragma once

#include "runner/session.hpp"

// Runs and steps as JSON, for --json and the page. docs/cli.md describes each document.
namespace cogway::report {

// A run that is recorded as running, but that no process drives.
bool is_abandoned(const store::Home& home, const store::Run& run);

// Empty if it has not started.
std::string time_taken(Millis started, Millis ended);
// A value for a table: a float has six digits.
std::string short_text(const Json& value);

// Outputs or parameters as users see them: an artifact is its uri, type and metadata.
Json public_values(const Json& stored);

Json run_summary(const store::Home& home, const store::Run& run);
Json step_summary(const store::Step& step);
// With its parameters, attempts and lineage.
Json step_document(runner::StateStore& state, const store::Run& run, const store::Step& step);
Json why_document(runner::StateStore& state, const store::Run& run, const store::Step& step);

}  // namespace cogway::report
