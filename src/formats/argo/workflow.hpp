#pragma once

#include "base/document.hpp"
#include "base/error.hpp"
#include "plan/plan.hpp"

namespace cogway::formats::argo {

// A KFP v1 package: the part of Argo's Workflow that KFP's compiler writes.
plan::Plan read_workflow(const Document& document, Findings& findings);

}  // namespace cogway::formats::argo
