#pragma once

#include "runner/session.hpp"

namespace cogway::report {

// All that a report shows: the "run", its "outline", "steps", "results" and "totals".
Json gather(runner::StateStore& state, const store::Run& run);

std::string as_markdown(const Json& report);
// One file that needs no other, and can reach no other.
std::string as_html(const Json& report);

// The page's own document, around the elements of its head and its body.
std::string html_document(std::string_view head, std::string_view body);

}  // namespace cogway::report
