#include "storage/content.hpp"

#include "base/files.hpp"
#include "base/hash.hpp"
#include "seeds.hpp"

namespace cogway::tests {
namespace {

// Stored digests must keep their meaning, however the files come to be read.
TEST(Content, DigestsAreThoseOfReadingEachFileInTurn) {
  for_some_seeds(2500, [](uint64_t seed) {
    Random random(seed);
    const std::string folder = fs::temp_directory_path() / ("cogway-test-" + random_hex(8));
    make_folders(folder);
    Hasher expected;
    expected.field("").field("folder");
    const int count = seed == 1 ? 8300 : random.between(3, 200);
    for (int index = 0; index < count; ++index) {
      // The first lies around the size from which threads share a file, the second around a block's.
      const size_t least = index == 0 ? (size_t{32} << 20) - 1 : index == 1 ? (size_t{512} << 10) - 1 : 0;
      std::string bytes(least + (index < 2 ? seed % 4 : random.below(50)), '\0');
      for (size_t at = 0; at < bytes.size(); at += 997) bytes[at] = static_cast<char>(random.bits());
      const std::string name = std::format("/{:05}", index);
      write_file(folder + name, bytes);
      expected.field(name).field("file").field(hash_of(bytes));
    }
    EXPECT_EQ(storage::digest_of(folder), expected.hex());
    const storage::Seal seal = storage::seal(folder);
    EXPECT_EQ(seal.digest, expected.hex());
    EXPECT_EQ(seal.signature, storage::signature_of(folder).text);
    remove_tree(folder);
  });
}

}  // namespace
}  // namespace cogway::tests
