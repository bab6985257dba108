#pragma once

#include <array>

#include "launcher/log.hpp"
#include "launcher/request.hpp"

namespace cogway::launcher {

// Paths under a task's home that hold credentials, its scripts, or downloads that can be repeated.
constexpr std::array kDiscardedHomePaths{".sky",
                                         ".netrc",
                                         ".git-credentials",
                                         ".cache/pip",
                                         ".cache/uv",
                                         ".cache/huggingface/hub",
                                         ".cache/huggingface/xet",
                                         ".cache/huggingface/token",
                                         ".cache/huggingface/stored_tokens"};

// A private directory that is not among the attempt's traces outlives it. This reduces each to what the
// step wrote, and masks secrets in its text files.
void prune_retained_files(const Request& request, Log& log);

}  // namespace cogway::launcher
