#include "report/report.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>

#include "base/embedded.hpp"
#include "report/attempts.hpp"
#include "report/outline.hpp"
#include "report/results.hpp"

namespace cogway::report {
namespace {

constexpr size_t kPointsOfCurve = 1000;

std::string html_text(std::string_view text) {
  return replace_all(replace_all(text, "&", "&amp;"), "<", "&lt;");
}

// How a Content-Security-Policy names the one script that it allows.
std::string policy_hash_of(std::string_view script) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_Digest(script.data(), script.size(), digest.data(), nullptr, EVP_sha256(), nullptr);
  std::array<unsigned char, size_t{2} * SHA256_DIGEST_LENGTH> encoded{};
  const int length = EVP_EncodeBlock(encoded.data(), digest.data(), digest.size());
  return "'sha256-" + std::string(encoded.begin(), encoded.begin() + length) + "'";
}

}  // namespace

Json gather(runner::StateStore& state, const store::Run& run) {
  metrics::Library library;
  Json steps = Json::array();
  store::visit_steps(state.database, run.number,
                     [&](const store::Step& step) { steps.push_back(row_of(state, run, step)); });
  return {{"run", heading_of(state, run)},   {"outline", outline_of(state, run)},
          {"steps", std::move(steps)},       {"results", results_of(state, run, library, kPointsOfCurve)},
          {"totals", totals_of(state, run)}, {"written", now()}};
}

std::string html_document(std::string_view head, std::string_view body) {
  return std::format(R"(<!doctype html><html lang="en"><head><meta charset="utf-8">)"
                     R"(<meta name="viewport" content="width=device-width,initial-scale=1">{}</head>)"
                     R"(<body><div id="root"></div>{}</body></html>)",
                     head, body);
}

std::string as_html(const Json& report) {
  return html_document(
      std::format(R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; )"
                  R"(style-src 'unsafe-inline'; script-src {}"><title>{}</title><style>{}</style>)",
                  policy_hash_of(embedded::page_script()), html_text(text_of(report["run"]["title"])),
                  embedded::page_style()),
      std::format(
          R"(<noscript><pre>{}</pre></noscript><script type="application/json" id="report">{}</script>)"
          "<script>{}</script>",
          html_text(as_markdown(report)), replace_all(dump(report), "<", "\\u003c"),
          embedded::page_script()));
}

}  // namespace cogway::report
