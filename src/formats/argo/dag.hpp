#pragma once

#include "formats/argo/variables.hpp"

namespace cogway::formats::argo {

// Makes `task` run the template that `reference` names, with that template's retries and caching.
// Returns the template.
using TemplateUser = std::function<Node(plan::Task& task, const Node& reference, bool is_loop_body)>;

// Makes a component whose ports are read into a graph.
void read_dag_template(const Node& node, const Workflow& workflow, const TemplateUser& use,
                       plan::Component& component);

// Refuses a task that leaves out an input of its template.
void require_arguments(const plan::Task& task, const Node& place);

}  // namespace cogway::formats::argo
