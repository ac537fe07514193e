// Reads float tensors from a .safetensors file: an 8-byte header size, a JSON header, the data.
#pragma once

#include <kdispatch/kdispatch.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "support/json.hpp"

namespace examples {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

/// Every fault of the file is a std::runtime_error that names the file and the cause.
class Safetensors {
 public:
  using Shape = std::vector<std::int64_t>;

  explicit Safetensors(std::filesystem::path path)
      : path_(std::move(path)), file_(path_, std::ios::binary) {
    if (!file_ || !std::filesystem::is_regular_file(path_)) fail("cannot open the file");
    const std::uint64_t file_size = std::filesystem::file_size(path_);
    const auto header_size = read_array<std::uint64_t>(0, 1).front();
    if (header_size > file_size - sizeof header_size) {
      fail("the header's size is out of range: the file is cut short, or is not safetensors");
    }
    if (header_size > most_json_bytes) fail("the header is larger than the limit of 100 MB");
    data_start_ = sizeof header_size + header_size;
    parse_header(read_array<char>(sizeof header_size, header_size));

    for (const auto& [name, entry] : entries_) {
      if (entry.begin > entry.end || entry.end > file_size - data_start_) {
        fail("tensor " + name + " lies outside the file, which may be cut short");
      }
    }
    check_tensors_fill(file_size - data_start_);
  }

  [[nodiscard]] bool has(const std::string& name) const { return entries_.contains(name); }

  /// Reads an F32, BF16 or F16 tensor, which must have the given shape.
  [[nodiscard]] std::vector<float> read(const std::string& name, const Shape& shape) {
    const auto found = entries_.find(name);
    if (found == entries_.end()) fail("there is no tensor " + name);
    const Entry& entry = found->second;
    if (entry.shape != shape) {
      fail("tensor " + name + " has shape " + brief(entry.shape) + ", expected " + brief(shape));
    }
    if (entry.type == "F32") return read_elements<float>(name, entry);
    if (entry.type == "BF16") return widened(read_elements<kdispatch::bfloat16>(name, entry));
    if (entry.type == "F16") return widened(read_elements<kdispatch::float16>(name, entry));
    fail("tensor " + name + " has type " + entry.type + ", expected F32, BF16 or F16");
  }

 private:
  struct Entry {
    std::string type;
    Shape shape;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error(path_.string() + ": " + cause);
  }

  template <class Half>
  static std::vector<float> widened(const std::vector<Half>& halves) {
    std::vector<float> values(halves.size());
    std::ranges::transform(halves, values.begin(),
                           [](Half half) { return static_cast<float>(half); });
    return values;
  }

  void parse_header(const std::vector<char>& text) try {
    const auto header = parse_object({text.data(), text.size()}, {.unique_names = true});
    for (const auto& [name, fields] : header.get_ref<const nlohmann::json::object_t&>()) {
      if (name == "__metadata__") continue;
      const auto offsets = integers(fields.at("data_offsets"));
      if (offsets.size() != 2) throw JsonError("tensor " + name + " does not have two offsets");
      entries_[name] = {fields.at("dtype").get<std::string>(), integers(fields.at("shape")),
                        static_cast<std::uint64_t>(offsets[0]),
                        static_cast<std::uint64_t>(offsets[1])};
    }
  } catch (const std::exception& error) {
    fail(std::string("the header is damaged: ") + error.what());
  }

  /// The format gives each byte of the data to exactly one tensor.
  void check_tensors_fill(std::uint64_t data_size) const {
    std::set<std::tuple<std::uint64_t, std::uint64_t, std::string>> in_order;
    for (const auto& [name, entry] : entries_) in_order.emplace(entry.begin, entry.end, name);
    std::uint64_t filled = 0;
    for (const auto& [begin, end, name] : in_order) {
      if (begin < filled) fail("tensor " + name + " overlaps another");
      if (begin > filled) fail("the data has a hole before tensor " + name);
      filled = end;
    }
    if (filled != data_size) fail("the data has a hole after its last tensor");
  }

  template <class T>
  std::vector<T> read_elements(const std::string& name, const Entry& entry) {
    std::uint64_t bytes = sizeof(T);
    bool valid = true;
    for (const std::int64_t extent : entry.shape) {
      valid = valid && extent >= 0 && !__builtin_mul_overflow(bytes, extent, &bytes);
    }
    if (!valid || bytes != entry.end - entry.begin) {
      fail("the size of tensor " + name + " does not match its shape");
    }
    return read_array<T>(data_start_ + entry.begin, bytes / sizeof(T));
  }

  template <class T>
  std::vector<T> read_array(std::uint64_t offset, std::size_t count) {
    std::vector<T> values(count);
    file_.seekg(static_cast<std::streamoff>(offset));
    file_.read(reinterpret_cast<char*>(values.data()),
               static_cast<std::streamsize>(count * sizeof(T)));
    if (!file_) fail("the file is cut short");
    return values;
  }

  std::filesystem::path path_;
  std::ifstream file_;
  std::uint64_t data_start_ = 0;
  std::map<std::string, Entry> entries_;
};

}  // namespace examples
