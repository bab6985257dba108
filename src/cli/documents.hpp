#pragma once

#include "runner/session.hpp"

// What --json prints. docs/cli.md describes each document.
namespace cogway::cli {

// A run's summary with its steps, written one at a time since there may be very many.
void print_run_document(runner::StateStore& state, const store::Run& run, bool with_metrics = false);

// A line for each directory of files that the run's steps wrote outside their outputs.
std::string describe_retained_files(runner::StateStore& state, const store::Run& run);

Json findings_document(const Findings& findings);

}  // namespace cogway::cli
