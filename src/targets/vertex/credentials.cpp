#include "targets/vertex/credentials.hpp"

#include <openssl/evp.h>
#include <openssl/pem.h>

#include "base/process.hpp"

namespace cogway::targets::vertex {
namespace {

constexpr const char* kTokenService = "https://oauth2.googleapis.com/token";
constexpr const char* kScope = "https://www.googleapis.com/auth/cloud-platform";
constexpr int64_t kTokenSeconds = 3600;
constexpr Millis kExpiryMargin = 300'000;

std::string base64_for_urls(std::string_view bytes) {
  return replace_all(replace_all(replace_all(to_base64(bytes), "+", "-"), "/", "_"), "=", "");
}

// Empty if the key is unusable.
std::string sign(const std::string& pem, const std::string& text) {
  const std::unique_ptr<BIO, int (*)(BIO*)> source(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())),
                                                   BIO_free);
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      PEM_read_bio_PrivateKey(source.get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> signer(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!key || EVP_DigestSignInit(signer.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1) return "";
  auto size = static_cast<size_t>(EVP_PKEY_get_size(key.get()));
  std::string signature(size, '\0');
  const int done = EVP_DigestSign(signer.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                                  reinterpret_cast<const unsigned char*>(text.data()), text.size());
  return done == 1 ? signature.substr(0, size) : "";
}

}  // namespace

Credentials::Credentials() : path_(caller_variable("GOOGLE_APPLICATION_CREDENTIALS")) {
  const bool is_named = !path_.empty();
  const std::string folder = caller_variable("CLOUDSDK_CONFIG");
  if (!is_named)
    path_ = (folder.empty() ? caller_variable("HOME") + "/.config/gcloud" : folder) +
            "/application_default_credentials.json";
  const auto text = is_named ? read_file(path_) : read_file_if_present(path_);
  if (text) file_ = Json::parse(*text, nullptr, false);
  if (file_.is_discarded())
    bad_environment("{} is not JSON. Run `gcloud auth application-default login`", path_);
}

std::string Credentials::project() const {
  return file_.contains("project_id") ? text_at(file_, "project_id") : quota_project();
}

// The form that the token service takes; empty for the kinds that gcloud must see to.
std::string Credentials::grant() const {
  const std::string kind = text_at(file_, "type");
  if (kind == "authorized_user")
    return std::format("grant_type=refresh_token&client_id={}&client_secret={}&refresh_token={}",
                       url_encoded(text_at(file_, "client_id")), url_encoded(text_at(file_, "client_secret")),
                       url_encoded(text_at(file_, "refresh_token")));
  if (kind != "service_account") return "";
  const Json header{{"alg", "RS256"}, {"typ", "JWT"}, {"kid", text_at(file_, "private_key_id")}};
  const Json claims{{"iss", text_at(file_, "client_email")},
                    {"scope", kScope},
                    {"aud", kTokenService},
                    {"iat", get_wall_time() / 1000},
                    {"exp", get_wall_time() / 1000 + kTokenSeconds}};
  const std::string text = base64_for_urls(dump(header)) + "." + base64_for_urls(dump(claims));
  const std::string signature = sign(text_at(file_, "private_key"), text);
  if (signature.empty()) bad_environment("the private_key in {} is damaged. Download the key again", path_);
  return std::format("grant_type={}&assertion={}.{}",
                     url_encoded("urn:ietf:params:oauth:grant-type:jwt-bearer"), text,
                     base64_for_urls(signature));
}

const std::string& Credentials::token(Http& http) {
  if (now() < expires_) return token_;
  *this = Credentials();  // The user may have logged in again.
  if (const std::string form = grant(); !form.empty()) {
    const std::string service = file_.value("token_uri", kTokenService);
    const Json answer = http.call({.method = "POST", .url = service, .body = form}).json();
    token_ = text_at(answer, "access_token");
    if (token_.empty())
      throw Outage(std::format("Google does not accept the credentials in {} ({} {}). Log in again", path_,
                               text_at(answer, "error"), text_at(answer, "error_description")));
    expires_ = now() + answer.value("expires_in", kTokenSeconds) * 1000 - kExpiryMargin;
    return token_;
  }
  if (!find_program("gcloud"))
    bad_environment(
        "there are no Application Default Credentials. Run `gcloud auth application-default login`, or set "
        "$GOOGLE_APPLICATION_CREDENTIALS to a key file");
  const Finished printed =
      run_program({"gcloud", "auth", "application-default", "print-access-token"}, caller_environment());
  if (printed.status != 0) throw Outage("gcloud gave no token" + printed.complaint());
  expires_ = now() + kExpiryMargin;
  return token_ = trim(printed.output);
}

}  // namespace cogway::targets::vertex
