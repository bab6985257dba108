// Any text is read as a dotenv file and as each kind of value that people type.
#include "base/document.hpp"
#include "base/error.hpp"
#include "base/units.hpp"
#include "formats/dotenv.hpp"
#include "plan/resources.hpp"
#include "plan/value.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace cogway;
  using plan::Type;
  const std::string text(data, size);
  Findings findings;
  findings.attempt("", [&] { formats::parse_dotenv({"file", text}); });
  findings.attempt("", [&] { const Document document("file", text, Scalars::Typed); });
  findings.attempt("", [&] { parse_foreign_json(text); });
  findings.attempt("", [&] { plan::parse_gpu_request(text); });
  for (const auto type : {Type::Integer, Type::Double, Type::Boolean, Type::List, Type::Struct})
    findings.attempt("", [&] { plan::parse_as(text, type); });
  parse_duration(text);
  parse_quantity(text);
  return 0;
}
