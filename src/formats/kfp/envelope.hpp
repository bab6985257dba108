#pragma once

#include "base/node.hpp"

namespace cogway::formats::kfp {

// The parts of a KFP v2 file, whichever way it wraps them. All but the first may be absent.
struct Envelope {
  Node spec;
  Node kubernetes;
  Node runtime_config;
};

Envelope open_envelope(const Document& document, Findings& findings);

}  // namespace cogway::formats::kfp
