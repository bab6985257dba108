#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <random>
#include <string>

#include "base/format.hpp"

namespace cogway::tests {

// The standard's distributions differ between libraries, and a seed must mean the same everywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : bits_(seed) {}

  uint64_t bits() { return bits_(); }
  size_t below(size_t bound) { return bits() % bound; }
  int between(int low, int high) { return low + static_cast<int>(below(high - low + 1)); }
  bool percent(int chance) { return between(0, 99) < chance; }
  template <typename List>
  const auto& among(const List& list) {
    return list[below(list.size())];
  }

 private:
  std::mt19937_64 bits_;
};

// How often each case came up, so that a generator cannot quietly stop making one.
using Coverage = std::map<std::string, size_t>;

inline uint64_t number_in(const char* variable, uint64_t fallback) {
  const char* text = std::getenv(variable);
  return text == nullptr ? fallback : std::stoull(text);
}

inline uint64_t seed_count() {
  return number_in("COGWAY_SEEDS", 10'000);
}

// Calls `check(seed)` until one fails, for as many seeds as are asked for, divided by `thinning`.
template <typename Check>
void for_some_seeds(uint64_t thinning, Check check) {
  const uint64_t only = number_in("COGWAY_SEED", 0);
  const uint64_t last = only != 0 ? only : (seed_count() + thinning - 1) / thinning;
  for (uint64_t seed = only != 0 ? only : 1; seed <= last && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(std::format("replay with COGWAY_SEED={}", seed));
    EXPECT_NO_THROW(check(seed));
  }
}

template <typename Check>
void for_each_seed(Check check) {
  for_some_seeds(1, check);
}

inline void expect_covered(const Coverage& coverage, std::initializer_list<const char*> cases) {
  constexpr uint64_t kFewestSeedsForRareCases = 300;
  const bool was_cut_short = testing::Test::HasFailure() || number_in("COGWAY_SEED", 0) != 0;
  if (was_cut_short || seed_count() < kFewestSeedsForRareCases) return;
  for (const char* name : cases) EXPECT_TRUE(coverage.contains(name)) << "no seed had: " << name;
  for (const auto& [name, count] : coverage) testing::Test::RecordProperty(name, std::to_string(count));
}

}  // namespace cogway::tests
