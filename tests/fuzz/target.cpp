// What libFuzzer calls. It leaves flags that start with two dashes to us:
//   --target=NAME    the parser to fuzz
//   --folder=FOLDER  gets the target's seeds, in corpus/, and its other files
#include "fuzz/target.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <random>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace fuzz {
namespace {

std::vector<Target>& targets() {
  static std::vector<Target> all;
  return all;
}

const Target* chosen = nullptr;
std::filesystem::path own_folder;

/// Edits of single bytes seldom make one of these.
constexpr auto extremes = std::to_array<std::string_view>({"0",
                                                           "1",
                                                           "2",
                                                           "3",
                                                           "32",
                                                           "256",
                                                           "65536",
                                                           "2147483647",
                                                           "2147483648",
                                                           "4294967297",
                                                           "1099511627776",
                                                           "281474976710656",
                                                           "4611686018427387904",
                                                           "9223372036854775807",
                                                           "18446744073709551615",
                                                           "-1",
                                                           "0.5",
                                                           "1e-38",
                                                           "1e-30",
                                                           "3e38",
                                                           "1e300",
                                                           "null",
                                                           "true",
                                                           "\"\"",
                                                           "[]",
                                                           "{}"});

/// Replaces a number, if there is one. Returns whether it did.
bool replace_number(std::string& text, std::minstd_rand& random) {
  constexpr const char* digits = "0123456789";
  const std::size_t inside = text.find_first_of(digits, random() % (text.size() + 1));
  if (inside == std::string::npos) return false;
  const std::size_t first = text.find_last_not_of(digits, inside) + 1;
  const std::size_t end = text.find_first_not_of(digits, inside);
  text.replace(first, end - first, extremes[random() % extremes.size()]);
  return true;
}

}  // namespace

Registered::Registered(const Target& target) { targets().push_back(target); }

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "It does not hold that %s\n", promise);
  std::abort();
}

const std::filesystem::path& folder() { return own_folder; }

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::remove(path);  // ext4 flushes a file that is cut and written again
  std::ofstream file(path, std::ios::binary);
  require((file << bytes).flush().good(), "the folder can be written");
}

std::string read_file(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream file(path, std::ios::binary);
  require(file.read(bytes.data(), std::ssize(bytes)).good(), "a seed can be read");
  return bytes;
}

}  // namespace fuzz

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace fuzz;
  for (const std::string_view word : std::span(*argv, *argc)) {
    const std::string_view value = word.substr(word.find('=') + 1);
    if (word.starts_with("--folder=")) own_folder = value;
    for (const Target& target : targets()) {
      if (word.starts_with("--target=") && value == target.name) chosen = &target;
    }
  }
  require(chosen != nullptr && !own_folder.empty(), "--target and --folder are given");
  std::filesystem::create_directories(own_folder / "corpus");
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });  // on which libFuzzer reports and ends
  int count = 0;
  for (const std::string& seed : chosen->seeds())
    write_file(own_folder / "corpus" / ("seed" + std::to_string(count++)), seed);
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (fuzz::chosen->input == fuzz::Input::Text && random() % 2 == 0) {
    std::string text(data, data + size);
    if (fuzz::replace_number(text, random) && text.size() <= room)
      return std::ranges::copy(text, data).out - data;
  }
  if (fuzz::chosen->input == fuzz::Input::Binary && size >= 8 && random() % 2 == 0) {
    const std::uint64_t power = std::uint64_t{1} << random() % 64;
    const std::array<std::uint64_t, 4> words{random() % 40, 16 * (random() % 40), power, power - 1};
    const std::size_t place = random() % std::min<std::size_t>(size / 8, 32);
    std::memcpy(data + 8 * place, &words[random() % words.size()], 8);
    return size;
  }
  return LLVMFuzzerMutate(data, size, room);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
