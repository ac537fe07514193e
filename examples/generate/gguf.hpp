// Reads a model from a GGUF file. Its index, from gguf_file.py, says where each tensor lies.
#pragma once

#include <kdispatch/kdispatch.hpp>
#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "generate/read_model.hpp"
#include "support/json.hpp"
#include "support/mapped_bytes.hpp"

namespace examples::generate {

struct GgufTensor {
  std::uint32_t type = 0;
  Shape shape;  ///< the inputs come last
  std::uint64_t offset = 0;
  std::size_t size = 0;
  std::string part;  ///< the name of its file, if the model is split
};

inline void from_json(const nlohmann::json& json, GgufTensor& tensor) {
  tensor = {integer<std::uint32_t>(json.at("type")), integers(json.at("shape")),
            integer<std::uint64_t>(json.at("offset")), integer<std::size_t>(json.at("size")),
            json.value("part", "")};
}

class GgufTensors final : public Tensors {
 public:
  GgufTensors(std::filesystem::path path, std::map<std::string, GgufTensor> tensors,
              const kd::Config& config)
      : path_(std::move(path)), unread_(std::move(tensors)), dispatcher_{config} {}

  [[nodiscard]] bool is_gguf() const override { return true; }
  bool has(const Name& name) override { return unread_.contains(name.in_gguf); }

  std::vector<float> values(const Name& name, const Shape& shape) override {
    // Taken as a table of one row, it may be of any type.
    const std::int64_t size =
        std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
    const kd::Weights table = read_stack(name.in_gguf, shape, 1, {.inputs = size, .outputs = 1})[0];
    std::vector<float> all(size);
    const std::int64_t row = 0;
    kd::gather_rows(table, kd::view(&row, {1}), kd::view(all, {1, size}));
    return all;
  }

  std::vector<kd::Weights> matrices(const Name& name, const Stack& stack) override {
    return read_stack(name.in_gguf, stack.shape(), stack.count(),
                      {.inputs = stack.inputs, .outputs = stack.outputs});
  }

  std::optional<Name> tied_table(const ModelConfig& /*config*/,
                                 const Settings& /*model*/) override {
    return has(output_name) ? std::nullopt : std::optional(words_name);
  }

  /// A tensor that is left over, such as a bias, means another forward pass than ours.
  void check_all_were_read() const {
    if (!unread_.empty()) fail("tensor " + unread_.begin()->first + " is not supported");
  }

 private:
  /// llama.cpp's tools add and drop axes of extent 1.
  static Shape squeezed(Shape shape) {
    std::erase(shape, 1);
    return shape;
  }

  /// Imports the `count` matrices of a tensor. Only that tensor is mapped, and only for that long.
  std::vector<kd::Weights> read_stack(const std::string& name, const Shape& shape,
                                      std::size_t count, const kd::GgufExtents& extents) {
    const auto entry = unread_.extract(name);
    if (!entry) fail("there is no tensor " + name);
    const GgufTensor& tensor = entry.mapped();
    if (squeezed(tensor.shape) != squeezed(shape)) {
      fail("tensor " + name + " has shape " + brief(tensor.shape) + ", expected " + brief(shape));
    }
    try {
      const std::filesystem::path file =
          tensor.part.empty() ? path_
                              : path_.parent_path() / std::filesystem::path(tensor.part).filename();
      const MappedBytes mapped(file, tensor.offset, tensor.size);
      const std::size_t each = tensor.size / count;
      if (tensor.size % count != 0) throw std::runtime_error("its size does not match its shape");
      // Tensors that share bytes could make a model of any size from a small file.
      bytes_read_[file.c_str()] += tensor.size;
      if (bytes_read_[file.c_str()] > std::filesystem::file_size(file)) {
        throw std::runtime_error("the tensors up to it overlap: they are larger than the file");
      }
      std::vector<kd::Weights> matrices;
      for (std::size_t index = 0; index < count; ++index) {
        matrices.push_back(kd::import_gguf_weights(dispatcher_, kd::GgufType{tensor.type},
                                                   mapped.bytes().subspan(index * each, each),
                                                   extents));
      }
      return matrices;
    } catch (const std::exception& error) {
      const std::string part = tensor.part.empty() ? "" : ", in " + tensor.part;
      fail("tensor " + name + part + ": " + error.what());
    }
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error(path_.string() + ": " + cause);
  }

  std::filesystem::path path_;
  std::map<std::string, GgufTensor> unread_;
  std::map<std::string, std::uint64_t> bytes_read_;  ///< of each part
  kd::RuntimeDispatcher dispatcher_;
};

inline Model read_gguf(const std::filesystem::path& file, const nlohmann::json& index,
                       const kd::Config& config = {}) {
  nlohmann::json values;
  std::map<std::string, GgufTensor> places;
  try {
    values = index.at("config");
    index.at("tensors").get_to(places);
  } catch (const std::exception& error) {
    throw std::runtime_error(file.string() + ": its index is damaged: " + error.what());
  }
  const auto settings = ModelConfig::from(std::move(values), file);
  GgufTensors tensors(file, std::move(places), config);
  Model model = read_model(settings, tensors);
  model.quantize_activations = true;
  tensors.check_all_were_read();
  return model;
}

}  // namespace examples::generate
