#include "targets/cluster/http.hpp"

#include <curl/curl.h>
#include <sodium.h>

#include <algorithm>
#include <array>

#include "base/embedded.hpp"
#include "base/process.hpp"
#include "targets/cluster/certificates.hpp"

namespace cogway::targets {
namespace {

constexpr size_t kLargestBody = size_t{256} << 20;

using List = std::unique_ptr<curl_slist, void (*)(curl_slist*)>;

List list_of(const Strings& entries) {
  curl_slist* list = nullptr;
  for (const auto& entry : entries) list = curl_slist_append(list, entry.c_str());
  return {list, curl_slist_free_all};
}

}  // namespace

class Http::Transfer final : public Exchange {
 public:
  Transfer(Http& owner, const HttpRequest& request, std::function<void(std::string_view)> take)
      : owner_(owner), take_(std::move(take)), headers_(list_of(request.headers)) {
    set(CURLOPT_PRIVATE, this);
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_USERAGENT, ("cogway/" + std::string(embedded::version())).c_str());
    set(CURLOPT_HTTPHEADER, headers_.get());
    if (request.method == "HEAD") {
      set(CURLOPT_NOBODY, 1L);
    } else if (request.method != "GET") {
      set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      set(CURLOPT_COPYPOSTFIELDS, request.body.data());
    }
    set(CURLOPT_FOLLOWLOCATION, request.method == "GET" ? 1L : 0L);
    set(CURLOPT_MAXREDIRS, 5L);
    // A connection for each stream, so that one that stalls holds up no other.
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 10L);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(request.limit));
    // A laptop that wakes must find out that its connections are dead.
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_TCP_KEEPIDLE, 30L);
    set(CURLOPT_TCP_KEEPINTVL, 10L);
    set(CURLOPT_ERRORBUFFER, complaint_.data());
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_HEADERFUNCTION, on_header);
    secure(request);
    curl_multi_add_handle(owner_.multi_.get(), handle_);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  ~Transfer() override {
    curl_multi_remove_handle(owner_.multi_.get(), handle_);
    curl_easy_cleanup(handle_);
  }

  void end(CURLcode result) {
    has_ended = owner_.has_news_ = true;
    if (result != CURLE_OK)
      response.failure = complaint_.front() != '\0' ? complaint_.data() : curl_easy_strerror(result);
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_, option, value);
  }

  void secure(const HttpRequest& request) {
    const Transport& transport = request.transport;
    for (const auto& [option, text] : {std::pair{CURLOPT_CAINFO_BLOB, &transport.authority},
                                       {CURLOPT_SSLCERT_BLOB, &transport.certificate},
                                       {CURLOPT_SSLKEY_BLOB, &transport.key}}) {
      curl_blob blob{const_cast<char*>(text->data()), text->size(), CURL_BLOB_COPY};
      if (!text->empty()) set(option, &blob);
    }
    if (!transport.authority.empty()) set(CURLOPT_CAPATH, nullptr);
    if (const std::string file = trusted_certificates(); transport.authority.empty() && !file.empty())
      set(CURLOPT_CAINFO, file.c_str());
    set(CURLOPT_SSL_VERIFYPEER, transport.is_unverified ? 0L : 1L);
    set(CURLOPT_SSL_VERIFYHOST, transport.is_unverified ? 0L : 2L);
    const size_t start = request.url.find("://") + 3;
    const std::string authority = request.url.substr(start, request.url.find('/', start) - start);
    const std::string host = authority.ends_with(']') ? authority : authority.substr(0, authority.rfind(':'));
    // As in Go, whose programs these stand beside, loopback never goes through the environment's proxy.
    if (!transport.proxy.empty() || host == "localhost" || host.starts_with("127."))
      set(CURLOPT_PROXY, transport.proxy.c_str());
    if (transport.server_name.empty()) return;
    set(CURLOPT_URL, std::string(request.url).replace(start, host.size(), transport.server_name).c_str());
    set(CURLOPT_CONNECT_TO,
        (detours_ = list_of({std::format("{}::{}:", transport.server_name, host)})).get());
  }

  static size_t on_header(char* data, size_t /*one*/, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    long status = 0;
    curl_easy_getinfo(transfer.handle_, CURLINFO_RESPONSE_CODE, &status);
    transfer.response.status = status;
    const std::string_view line(data, size);
    if (const size_t colon = line.find(':'); colon != std::string_view::npos)
      transfer.response.headers[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
    return size;
  }

  static size_t on_body(char* data, size_t /*one*/, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    if (!transfer.take_ || !transfer.response.is_good())
      return transfer.response.body.append(data, size).size() > kLargestBody ? 0 : size;
    transfer.owner_.has_news_ = true;
    try {
      transfer.take_({data, size});
    } catch (const std::exception&) {
      return 0;  // It must not pass through C. The exchange ends as a failure.
    }
    return size;
  }

  Http& owner_;
  std::function<void(std::string_view)> take_;
  List headers_;
  List detours_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> complaint_{};
  CURL* handle_ = curl_easy_init();
};

Http::Http() : multi_(nullptr, [](void* multi) { curl_multi_cleanup(multi); }) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  multi_.reset(curl_multi_init());
}

std::unique_ptr<Exchange> Http::open(const HttpRequest& request, std::function<void(std::string_view)> take) {
  return std::make_unique<Transfer>(*this, request, std::move(take));
}

void Http::advance() {
  int count = 0;
  curl_multi_perform(multi_.get(), &count);
  while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
    Transfer* transfer = nullptr;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
    transfer->end(message->data.result);
  }
}

void Http::wait(Millis longest, int wake) {
  curl_waitfd waker{wake, CURL_WAIT_POLLIN, 0};
  curl_multi_poll(multi_.get(), &waker, wake < 0 ? 0 : 1,
                  static_cast<int>(std::clamp<Millis>(longest, 0, INT32_MAX)), nullptr);
  advance();
}

HttpResponse Http::call(const HttpRequest& request) {
  const int interrupts = interrupt_count();
  const auto exchange = open(request, nullptr);
  for (advance(); !exchange->has_ended; wait(200)) {
    if (interrupt_count() != interrupts) throw Interrupted();
  }
  if (!exchange->response.failure.empty()) throw Outage(exchange->response.failure);
  return std::move(exchange->response);
}

const Json& at(const Json& object, std::string_view path) {
  const size_t dot = path.find('.');
  return dot == std::string_view::npos ? member(object, path)
                                       : at(member(object, path.substr(0, dot)), path.substr(dot + 1));
}

std::string text_at(const Json& object, std::string_view path) {
  const Json& value = at(object, path);
  return value.is_null() ? "" : text_of(value);
}

bool says_any(std::string_view text, const Strings& phrases) {
  return std::ranges::any_of(phrases, [&](const std::string& phrase) { return contains(text, phrase); });
}

std::string url_encoded(std::string_view text) {
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, std::string(text).c_str(), 0), curl_free);
  return encoded.get();
}

std::string to_base64(std::string_view bytes) {
  std::string text(sodium_base64_encoded_len(bytes.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  sodium_bin2base64(text.data(), text.size(), reinterpret_cast<const unsigned char*>(bytes.data()),
                    bytes.size(), sodium_base64_VARIANT_ORIGINAL);
  text.pop_back();
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  size_t size = 0;
  if (sodium_base642bin(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), text.data(),
                        text.size(), " \r\n", &size, nullptr, sodium_base64_VARIANT_ORIGINAL) != 0)
    bad_input("it is not base64");
  bytes.resize(size);
  return bytes;
}

}  // namespace cogway::targets
