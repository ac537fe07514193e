// The examples' reader of safetensors. A tensor that it reads is the bytes that the header names.
#include "support/safetensors.hpp"

#include <bit>
#include <cstring>

#include "fuzz/tiny_model.hpp"

namespace fuzz::safetensors {

void check_tensor(const std::vector<float>& values, const Json& entry, std::string_view data) {
  const std::size_t each = entry["dtype"] == "F32" ? 4 : 2;
  const Json& offsets = entry["data_offsets"];
  require(offsets == Json{offsets[0], offsets[0].get<std::size_t>() + values.size() * each},
          "a tensor is as long as its offsets say");
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &data.at(offsets[0].get<std::size_t>() + i * each), each);
    require(std::bit_cast<std::uint32_t>(values[i]) == bits << (32 - 8 * each),
            "an element has the file's bits");
  }
}

void run(std::string_view input) {
  // With a mark after the header, its size is repaired, so that an edit of its length can succeed.
  const std::size_t mark = input.find('|', 8);
  const std::string bytes =
      mark == std::string::npos
          ? std::string(input)
          : with_size_before(std::string(input.substr(8, mark - 8))).append(input.substr(mark + 1));
  write_file(folder() / "model.safetensors", bytes);
  is_taken([&] {
    examples::Safetensors file(folder() / "model.safetensors");
    std::uint64_t size = 0;
    std::memcpy(&size, bytes.data(), sizeof(size));
    const Json header = Json::parse(std::string_view(bytes).substr(8, size));
    for (const auto& item : header.items()) {
      if (item.key() == "__metadata__") continue;
      is_taken([&] {
        check_tensor(file.read(item.key(), item.value()["shape"]), item.value(),
                     std::string_view(bytes).substr(8 + size));
      });
    }
  });
}

std::vector<std::string> seeds() {
  std::vector<std::string> all;
  for (const char* type : {"F32", "BF16", "I16"}) {
    all.push_back(safetensors_of({{"a", {2, 3}}, {"empty", {0, 5}}, {"scalar", {}}}, type));
    all.push_back(all.back());
    all.back().insert(all.back().rfind('}') + 1, "|");
  }
  return all;
}

const Registered target({"safetensors", Input::Text, seeds, run});

}  // namespace fuzz::safetensors
