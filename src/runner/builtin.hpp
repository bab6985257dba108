#pragma once

#include "runner/cache_key.hpp"
#include "runner/context.hpp"

// The steps that Cogway carries out itself: imports, and creating and deleting volumes.
namespace cogway::runner {

// What it would give. This changes nothing, and throws NotKnownYet in a preview if it cannot tell.
plan::Values builtin_outputs(const plan::Call& call, const Context& context);

CacheKey builtin_key(const plan::Call& call, const plan::Values& outputs, const Context& context);

// `may_be_done` says that an earlier process died somewhere around doing it.
void perform_builtin(const plan::Call& call, bool may_be_done, Context& context);

void inspect_builtin(const plan::Call& call, const plan::Values& outputs, Context& context,
                     Findings& findings);

}  // namespace cogway::runner
