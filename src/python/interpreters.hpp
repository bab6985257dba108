#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cogway::python {

// Python 3.<minor>.
struct Interpreter {
  int minor = 0;
  std::string path;
};

// The interpreters in PATH, pyenv and uv's directory, by distance from 3.<minor>; the later one wins a tie.
std::vector<Interpreter> list_interpreters(int minor);
std::optional<Interpreter> nearest_interpreter(int minor);

// Whether it is Docker's official python image, or a mirror of it.
bool is_stock_image(std::string_view image);

// The version that an image's name gives, as "python:3.11-slim" and "ubi9/python-311" do; 0 if none.
int minor_version_of(std::string_view image);

}  // namespace cogway::python
