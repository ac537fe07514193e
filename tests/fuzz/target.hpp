// A parser to fuzz. A program holds several, and `--target=NAME` picks one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fuzz {

/// Beside libFuzzer's own edits, one of the first 64-bit words, or a number in the text, is
/// replaced.
enum class Input : std::uint8_t { Binary, Text };

struct Target {
  const char* name;
  Input input;
  std::vector<std::string> (*seeds)();
  /// Catches the errors that the parser promises. Any other is a finding.
  void (*run)(std::string_view bytes);
};

struct Registered {
  explicit Registered(const Target& target);
};

/// Stops with a finding unless the promise holds.
void require(bool holds, const char* promise);

/// A folder of this process's own, for parsers that take a path.
const std::filesystem::path& folder();

void write_file(const std::filesystem::path& path, std::string_view bytes);
std::string read_file(const std::filesystem::path& path);

inline std::string as_string(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace fuzz
