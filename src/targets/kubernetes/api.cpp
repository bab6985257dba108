#include "targets/kubernetes/api.hpp"

#include <algorithm>

#include "base/process.hpp"

namespace cogway::targets::kubernetes {
namespace {

constexpr Millis kLongestOutage = 600'000;
constexpr int kMostThrottledTries = 6;
constexpr int64_t kLongestThrottleSeconds = 10;

}  // namespace

std::string Api::path(std::string_view collection, std::string_view name) const {
  return std::format("{}/namespaces/{}/{}{}{}", collection == "jobs" ? "/apis/batch/v1" : "/api/v1",
                     url_encoded(login_.space()), collection, name.empty() ? "" : "/", url_encoded(name));
}

HttpRequest Api::request_for(const std::string& method, const std::string& path, const Json& body) {
  HttpRequest request{
      .method = method, .url = login_.server() + path, .body = body.is_null() ? "" : dump(body)};
  request.headers = {"Content-Type: application/json", "Expect:"};
  // Only the names of Secrets are ever needed.
  if (method == "GET" && contains(path, "/secrets/"))
    request.headers.emplace_back("Accept: application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1");
  login_.sign(request);
  return request;
}

Json Api::call_once(const std::string& method, const std::string& path, const Json& body) {
  for (int tries = 1;; ++tries) {
    const HttpRequest request = request_for(method, path, body);
    HttpResponse response;
    try {
      response = http_.call(request);
    } catch (const Outage& outage) {
      throw Outage(std::format("cannot reach Kubernetes at {}: {}", login_.server(), outage.what()));
    }
    has_answered_ = true;
    Json answer = response.json();
    if (response.is_good() && !answer.is_discarded()) return answer;
    if (response.status == 401 && tries == 1 && login_.renew()) continue;
    if (response.status == 429 && tries < kMostThrottledTries) {
      const int64_t seconds = std::clamp<int64_t>(parse_integer(response.headers["retry-after"]).value_or(1),
                                                  1, kLongestThrottleSeconds);
      for (const Millis until = now() + seconds * 1000; now() < until;) http_.wait(until - now());
      continue;
    }
    const std::string message =
        excerpt(answer.contains("message") ? text_at(answer, "message") : response.body, 1000);
    if (response.status == 401)
      throw Outage(
          std::format("Kubernetes at {} does not accept the credentials. Log in again", login_.server()));
    if (response.is_temporary() || response.is_good())
      throw Outage(
          std::format("Kubernetes at {} answered {}: {}", login_.server(), response.status, message));
    throw Refused(response.status, "Kubernetes says: " + message);
  }
}

Json Api::call(const std::string& method, const std::string& path, const Json& body) {
  const bool may_wait = is_patient_ && has_answered_;
  for (const Millis deadline = now() + kLongestOutage;; http_.wait(1000)) {
    try {
      return call_once(method, path, body);
    } catch (const Outage&) {
      if (!may_wait || now() > deadline) throw;
    }
    throw_if_interrupted();
  }
}

Json Api::find(const std::string& path, bool may_be_hidden) {
  try {
    return call("GET", path);
  } catch (const Refused& refusal) {
    if (refusal.status == 404 || (may_be_hidden && refusal.status == 403)) return {};
    throw;
  }
}

Json Api::list(const std::string& path) {
  const std::string paged = path + (contains(path, "?") ? "&" : "?") + "limit=500";
  Json whole = call("GET", paged);
  for (std::string next = text_at(whole, "metadata.continue"); !next.empty();) {
    Json page = call("GET", paged + "&continue=" + url_encoded(next));
    for (Json& item : page["items"]) whole["items"].push_back(std::move(item));
    next = text_at(page, "metadata.continue");
  }
  return whole;
}

void Api::create(std::string_view collection, const Json& object) {
  try {
    call("POST", path(collection), object);
  } catch (const Refused& refusal) {
    if (refusal.status != 409) throw;
    // A quota's own bookkeeping can conflict too.
    if (!contains(refusal.what(), "already exists")) throw Outage(refusal.what());
  }
}

bool Api::remove(const std::string& path, Json options) {
  options["propagationPolicy"] = "Background";
  try {
    call("DELETE", path, options);
    return true;
  } catch (const Refused& refusal) {
    if (refusal.status != 404) throw;
    return false;
  }
}

std::unique_ptr<Exchange> Api::stream(const std::string& path, Millis limit,
                                      std::function<void(std::string_view)> take) {
  HttpRequest request = request_for("GET", path, {});
  request.limit = limit;
  return http_.open(request, std::move(take));
}

}  // namespace cogway::targets::kubernetes
