#pragma once

#include "formats/vertex/payload.hpp"

namespace cogway::formats::vertex {

struct Whereabouts {
  plan::Text project;
  plan::Text location;
};

// A CustomJob's worker pools, with the variables that Vertex gives each replica.
plan::Gang read_workers(const Payload& payload, const Whereabouts& where);

}  // namespace cogway::formats::vertex
