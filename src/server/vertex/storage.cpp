#include <fcntl.h>
#include <unistd.h>

#include <mutex>

#include "base/hash.hpp"
#include "runner/configuration.hpp"
#include "server/vertex/objects.hpp"
#include "server/vertex/resources.hpp"
#include "server/vertex/routes.hpp"

namespace cogway::server::vertex {
namespace {

constexpr unsigned kNoContent = 204;
constexpr unsigned kResumeIncomplete = 308;

// Programs use an object that only one of them can create as a lock.
std::unique_lock<std::mutex> hold_generation(const Bucket& bucket, const std::string& object,
                                             const std::string& generation) {
  static std::mutex mutex;
  if (generation.empty()) return {};
  std::unique_lock lock(mutex);
  bucket.require_generation(object, generation);
  return lock;
}

// To pass over one of these would give another answer than was asked for.
void refuse_parameters(const Request& request) {
  for (const auto* name :
       {"matchGlob", "ifGenerationNotMatch", "ifMetagenerationNotMatch", "ifSourceGenerationNotMatch"}) {
    if (request.query.contains(name)) throw Refusal(kNotImplemented, "Cogway does not implement {}", name);
  }
}

class Uploads {
 public:
  Uploads(const Call& call, const Bucket& bucket, const std::string& name)
      : call_(call), request_(call.request), bucket_(bucket), name_(name) {}

  Response answer() {
    const std::string type = request_.parameter("uploadType");
    if (const std::string id = request_.parameter("upload_id"); !id.empty()) return go_on(folder_of(id));
    if (type == "resumable") return begin();
    const auto parts = parts_of(request_);
    if (type == "multipart" && parts.size() != 2)
      bad_input("a multipart upload needs two parts: the metadata, then the content");
    const std::string folder =
        open(object_in(type == "multipart" ? std::string(parts[0].second) : ""), random_hex(32));
    write_file(folder + "/content", type == "multipart" ? parts[1].second : request_.body);
    return finish(folder);
  }

  Response copy(const std::string& file, const std::string& object) const {
    const std::string folder = open(object, random_hex(32));
    fs::copy_file(file, folder + "/content", fs::copy_options::overwrite_existing);
    return finish(folder);
  }

 private:
  // Beside the downloads, so that gc clears away those that were never finished.
  std::string folder_of(const std::string& id) const {
    return call_.state.home.downloads() + "/upload-" + file_name_for(id);
  }

  std::string object_in(const std::string& metadata) const {
    const Body body("the object's metadata", metadata.empty() ? "{}" : metadata);
    refuse_fields(body.root(), {"contentEncoding"});  // Readers would expect it decompressed.
    const std::string object = request_.parameter("name");
    return object.empty() ? body.root()["name"].required_string() : object;
  }

  std::string open(const std::string& object, const std::string& id) const {
    const std::string generation = request_.parameter("ifGenerationMatch");
    bucket_.path_of(object);
    bucket_.require_generation(object, generation);
    std::string folder = folder_of(id);
    make_folders(folder);
    write_file(folder + "/name", object);
    write_file(folder + "/generation", generation);
    write_file(folder + "/content", "");
    return folder;
  }

  Response begin() const {
    const std::string id = random_hex(32);
    open(object_in(request_.body), id);
    // The client gets back its own token, which may be a temporary one.
    const std::string token = split(request_.header("authorization"), ' ').back();
    const std::string address =
        "http://127.0.0.1:" + std::to_string(runner::read_server_note(call_.state.home).port);
    Response response = json_response(Json::object());
    response.headers.emplace_back(
        "Location", std::format("{}/t/{}/upload/storage/v1/b/{}/o?uploadType=resumable&upload_id={}", address,
                                token, name_, id));
    return response;
  }

  // Content-Range is "bytes FIRST-LAST/TOTAL", with * for no bytes or for a total that is not known yet.
  Response go_on(const std::string& folder) const {
    if (!exists(folder)) throw NotFound("there is no such upload");
    if (request_.method == "DELETE") {
      remove_tree(folder);
      return {.status = kNoContent};
    }
    const std::string range = replace_all(request_.header("content-range"), "bytes ", "");
    const Fd file = open_file(folder + "/content", O_WRONLY);
    const int64_t had = lseek(file.get(), 0, SEEK_END);
    const int64_t first = parse_integer(range.substr(0, range.find('-'))).value_or(had);
    if (first > had) bad_input("the upload has {} bytes, so it cannot go on at {}", had, first);
    lseek(file.get(), first, SEEK_SET);
    if (!write_all(file.get(), request_.body)) system_failure("write", folder);
    const int64_t size = lseek(file.get(), 0, SEEK_END);
    if (range.empty() || parse_integer(range.substr(range.find('/') + 1)) == size) return finish(folder);
    Response response{.status = kResumeIncomplete};
    if (size > 0) response.headers.emplace_back("Range", std::format("bytes=0-{}", size - 1));
    return response;
  }

  Response finish(const std::string& folder) const {
    const std::string name = read_file(folder + "/name");
    const auto lock = hold_generation(bucket_, name, read_file(folder + "/generation"));
    const Json object = bucket_.publish(folder + "/content", name);
    remove_tree(folder);
    if (!contains(request_.path, "/rewriteTo/")) return json_response(object);
    return json_response({{"done", true},
                          {"resource", object},
                          {"objectSize", object["size"]},
                          {"totalBytesRewritten", object["size"]}});
  }

  const Call& call_;
  const Request& request_;
  const Bucket& bucket_;
  const std::string& name_;
};

// `words` are the parts of the path after /o/. A name's own slashes are escaped.
std::optional<Response> answer_object(const Call& call, const std::string& name,
                                      const storage::BucketFolders& folders, const Strings& words) {
  if (words.empty()) return std::nullopt;
  const Request& request = call.request;
  const Bucket bucket(name, folders);
  const std::string object = percent_decoded(words[0]);
  if (request.method == "POST" && words.size() == 6 && (words[1] == "copyTo" || words[1] == "rewriteTo")) {
    bucket.describe(object);
    bucket.require_generation(object, request.parameter("ifSourceGenerationMatch"));
    return Uploads(call, Bucket(words[3], folders), words[3])
        .copy(bucket.path_of(object), percent_decoded(words[5]));
  }
  if (request.method == "POST" && words.size() == 4 && words[1] == "moveTo") {
    const std::string target = percent_decoded(words[3]);
    const auto lock = hold_generation(bucket, target, request.parameter("ifGenerationMatch"));
    bucket.describe(object);
    bucket.require_generation(object, request.parameter("ifSourceGenerationMatch"));
    const Json moved = bucket.publish(bucket.path_of(object), target);
    if (target != object) unlink(bucket.path_of(object).c_str());  // Between file systems it was copied.
    return json_response(moved);
  }
  if (words.size() > 1) return std::nullopt;
  const auto lock = hold_generation(bucket, object, request.parameter("ifGenerationMatch"));
  if (request.method == "GET")
    return request.parameter("alt") == "media" ? bucket.read(object, request.header("range"))
                                               : json_response(bucket.describe(object));
  if (request.method != "DELETE") return std::nullopt;
  bucket.remove(object);
  return Response{.status = kNoContent};
}

}  // namespace

std::optional<Response> answer_storage(const Call& call) {
  const Request& request = call.request;
  std::string_view rest = request.path;
  const bool is_upload = consume(rest, "/upload");
  consume(rest, "/download");
  if (!consume(rest, "/storage/v1/b/")) return std::nullopt;
  const std::string name(rest.substr(0, rest.find('/')));
  rest.remove_prefix(name.size());
  targets::Settings settings =
      runner::load_settings(call.state.home, call.origin.folder, call.origin.options);
  const bool only_reads = request.method == "GET";
  for (const auto& own : list_folder(call.state.home.buckets()))
    runner::provide_bucket(call.state.home, "gs://" + own, settings);
  if (only_reads && (rest.empty() || rest == "/")) {
    // The SDK asks in this way whether a job's root exists, and after a no goes on to calls that take a
    // Google account. Its storage client looks up any bucket that it uses, and a mistyped one must not come
    // to be.
    if (request.parameter("fields") == "name" && !storage::is_mapped("gs://" + name, settings.buckets))
      runner::provide_bucket(call.state.home, "gs://" + name, settings);
    Bucket(name, settings.buckets).require_folder();
    return json_response({{"kind", "storage#bucket"}, {"id", name}, {"name", name}});
  }
  const Bucket bucket(name, settings.buckets);
  refuse_parameters(request);
  if (is_upload) return Uploads(call, bucket, name).answer();
  if (only_reads && (rest == "/o" || rest == "/o/")) return json_response(bucket.list(request));
  if (!consume(rest, "/o/")) return std::nullopt;
  return answer_object(call, name, settings.buckets, split(rest, '/'));
}

}  // namespace cogway::server::vertex
