// The launcher can link no protobuf library, and needs only a few fields of event.proto.
#include "launcher/event_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/files.hpp"
#include "base/format.hpp"

namespace cogway::launcher {
namespace {

// A record is its length, that length's checksum, an Event, and the Event's checksum.
constexpr size_t kLengthBytes = 8;
constexpr size_t kChecksumBytes = 4;
constexpr size_t kHeadBytes = kLengthBytes + kChecksumBytes;
// A longer record holds pictures or a graph, and is passed over unread.
constexpr size_t kBytesAtOnce = size_t{4} << 20;
constexpr size_t kLongestFirstRecord = 4096;

enum Wire { kVarint = 0, kEightBytes = 1, kDelimited = 2, kFourBytes = 5 };
enum EventField { kWallTime = 1, kStep = 2, kSummary = 5 };
enum ValueField { kTag = 1, kSimpleValue = 2, kTensor = 8, kMetadata = 9 };
enum TensorField { kType = 1, kShape = 2, kContent = 4, kFloats = 5, kDoubles = 6 };
enum TensorType { kFloat = 1, kDouble = 2 };

template <typename Number>
Number number_in(std::string_view bytes) {
  Number number{};
  if (bytes.size() >= sizeof number) std::memcpy(&number, &bytes.front(), sizeof number);
  return number;
}

// TFRecord's masked CRC-32C.
uint32_t checksum_of(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) table[byte] = (table[byte] >> 1) ^ (table[byte] % 2 * 0x82F63B78);
    }
    return table;
  }();
  uint32_t sum = ~0U;
  for (const unsigned char byte : bytes) sum = kTable[(sum ^ byte) & 0xFF] ^ (sum >> 8);
  return std::rotr(~sum, 15) + 0xA282EAD8;
}

bool is_intact(std::string_view bytes, size_t length) {
  return bytes.size() >= length + kChecksumBytes &&
         checksum_of(bytes.substr(0, length)) == number_in<uint32_t>(bytes.substr(length));
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (unsigned shift = 0; !bytes.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return number;
}

struct Field {
  uint64_t number = 0;  // 0 past the message's end.
  uint64_t integer = 0;
  std::string_view bytes;
};

Field take_field(std::string_view& message) {
  const uint64_t key = take_varint(message);
  const uint64_t wire = key % 8;
  if (wire == kVarint) return {key / 8, take_varint(message)};
  const uint64_t length = wire == kDelimited    ? take_varint(message)
                          : wire == kEightBytes ? 8
                          : wire == kFourBytes  ? 4
                                                : UINT64_MAX;
  if (length > message.size()) return {};
  const Field field{key / 8, 0, message.substr(0, length)};
  message.remove_prefix(length);
  return field;
}

Field field_in(std::string_view message, uint64_t number) {
  Field field = take_field(message);
  while (field.number != 0 && field.number != number) field = take_field(message);
  return field;
}

// Empty unless the bytes are one such number.
template <typename Number>
std::string text_in(std::string_view bytes) {
  if (bytes.size() != sizeof(Number)) return "";
  const auto number = number_in<Number>(bytes);
  if (std::isfinite(number)) return std::format("{}", number);
  return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
}

// PyTorch's writer and tensorboardX give a simple value; TensorFlow 2 and Keras give a tensor.
std::string scalar_in(std::string_view value) {
  if (const Field simple = field_in(value, kSimpleValue); simple.number != 0)
    return text_in<float>(simple.bytes);
  const std::string_view plugin = field_in(field_in(field_in(value, kMetadata).bytes, 1).bytes, 1).bytes;
  const std::string_view tensor = field_in(value, kTensor).bytes;
  if ((!plugin.empty() && plugin != "scalars") || !field_in(tensor, kShape).bytes.empty()) return "";
  const uint64_t type = field_in(tensor, kType).integer;
  std::string_view bytes = field_in(tensor, kContent).bytes;
  if (bytes.empty()) bytes = field_in(tensor, type == kFloat ? kFloats : kDoubles).bytes;
  return type == kFloat ? text_in<float>(bytes) : type == kDouble ? text_in<double>(bytes) : "";
}

void read_event(std::string_view event, const std::function<void(const Scalar&)>& take) {
  const auto step = static_cast<int64_t>(field_in(event, kStep).integer);
  std::string_view summary = field_in(event, kSummary).bytes;
  for (Field value = take_field(summary); value.number != 0; value = take_field(summary)) {
    const Scalar scalar{field_in(value.bytes, kTag).bytes, step, scalar_in(value.bytes)};
    if (!scalar.tag.empty() && !scalar.value.empty()) take(scalar);
  }
}

std::string bytes_at(const std::string& path, int64_t offset, size_t most) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size <= offset) return "";
  std::string bytes(std::min(most, static_cast<size_t>(status.st_size - offset)), '\0');
  const ssize_t count = pread(try_open(path, O_RDONLY).get(), bytes.data(), bytes.size(), offset);
  bytes.resize(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  return bytes;
}

}  // namespace

std::optional<double> EventFile::beginning() const {
  const std::string bytes = bytes_at(path_, 0, kLongestFirstRecord);
  if (!is_intact(bytes, kLengthBytes) || number_in<uint64_t>(bytes) > bytes.size() - kHeadBytes)
    return std::nullopt;
  return number_in<double>(field_in(std::string_view(bytes).substr(kHeadBytes), kWallTime).bytes);
}

bool EventFile::read(const std::function<void(const Scalar&)>& take) {
  const int64_t before = offset_;
  const std::string bytes = bytes_at(path_, offset_, kBytesAtOnce);
  for (std::string_view rest = bytes; is_intact(rest, kLengthBytes);) {
    const size_t length = std::min<uint64_t>(number_in<uint64_t>(rest), UINT32_MAX);
    const size_t whole = kHeadBytes + length + kChecksumBytes;
    if (whole > rest.size() && whole <= kBytesAtOnce) break;
    if (is_intact(rest.substr(kHeadBytes), length)) read_event(rest.substr(kHeadBytes, length), take);
    offset_ += static_cast<int64_t>(whole);
    rest.remove_prefix(std::min(whole, rest.size()));
  }
  return bytes.size() == kBytesAtOnce && offset_ > before;
}

}  // namespace cogway::launcher
