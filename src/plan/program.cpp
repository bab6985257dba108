#include "plan/program.hpp"

namespace cogway::plan {

bool Program::mentions(std::string_view part) const {
  bool found = false;
  for (const auto& argument : command)
    argument.visit([&](const Text& text) { found = found || text.mentions(part); });
  return found;
}

void Program::visit(const ReferenceVisitor& visitor) const {
  for (const auto& argument : command) argument.visit([&](const Text& text) { text.visit(visitor); });
  for (const auto& variable : environment) variable.second.visit(visitor);
  for (const Text* text :
       {&image, &working_folder, &resources.cpu_request, &resources.cpu_limit, &resources.memory_request,
        &resources.memory_limit, &resources.gpu_model, &resources.gpu_count}) {
    text->visit(visitor);
  }
  pod.visit(visitor);
}

}  // namespace cogway::plan
