#pragma once

#include <gtest/gtest.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace cogway::tests {

// Whether `work` throws an Error whose message has `words` in it.
template <typename Work>
testing::AssertionResult is_refused_with(std::string_view words, Work work) {
  try {
    work();
  } catch (const Error& error) {
    if (contains(error.what(), words)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "'" << words << "' is not in: " << error.what();
  }
  return testing::AssertionFailure() << "it was not refused with '" << words << "'";
}

}  // namespace cogway::tests
