// Reads a model from a GGUF file. Its index, from gguf_file.py, says where each tensor lies.
#pragma once

#include <kdispatch/kdispatch.hpp>
#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <map>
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
  std::vector<std::int64_t> shape;  ///< the inputs come last
  std::uint64_t offset = 0;
  std::size_t size = 0;
  std::uint16_t part = 0;  ///< of a split model, from 0
};

inline void from_json(const nlohmann::json& json, GgufTensor& tensor) {
  tensor = {integer<std::uint32_t>(json.at("type")), integers(json.at("shape")),
            integer<std::uint64_t>(json.at("offset")), integer<std::size_t>(json.at("size")),
            integer<std::uint16_t>(json.value("part", nlohmann::json(0)))};
}

/// The first part of a split model is NAME-00001-of-00003.gguf, and so on.
inline std::filesystem::path path_of_part(const std::filesystem::path& first, int part) {
  if (part == 0) return first;
  std::string name = first.string();
  const std::size_t end = name.rfind("-00001-of-");
  if (end == std::string::npos)
    throw std::runtime_error("the file is not the first of several parts");
  const std::string number = std::to_string(part + 1);
  return name.replace(end + 6 - number.size(), number.size(), number);
}

class GgufTensors final : public Tensors {
 public:
  GgufTensors(std::filesystem::path path, std::map<std::string, GgufTensor> tensors,
              const kd::Config& config)
      : path_(std::move(path)), unread_(std::move(tensors)), dispatcher_{config} {}

  std::vector<float> vector(const Name& name, std::int64_t size) override {
    // Taken as a table of one row, it may be of any type.
    const kd::Weights table =
        read_stack(unrounded_, name.in_gguf, {size}, {.inputs = size, .outputs = 1})[0];
    std::vector<float> values(size);
    const std::int64_t row = 0;
    kd::gather_rows(table, kd::view(&row, {1}), kd::view(values, {1, size}));
    return values;
  }

  kd::Weights matrix(const Name& name, std::int64_t outputs, std::int64_t inputs) override {
    return read_matrix(dispatcher_, name, outputs, inputs);
  }

  void read_experts(const Name& prefix, const Model& model, Layer& layer) override {
    const auto read = [&](const std::string& part, std::int64_t outputs, std::int64_t inputs) {
      return read_stack(dispatcher_, prefix.in_gguf + "ffn_" + part + "_exps.weight",
                        {model.experts, outputs, inputs}, {.inputs = inputs, .outputs = outputs});
    };
    layer.router = read_matrix(unrounded_, prefix + Name{"", "ffn_gate_inp.weight"}, model.experts,
                               model.width);
    const auto gates = read("gate", model.inner_width, model.width);
    const auto ups = read("up", model.inner_width, model.width);
    const auto downs = read("down", model.width, model.inner_width);
    for (std::int64_t expert = 0; expert < model.experts; ++expert) {
      layer.mlps.push_back({.gate = gates[expert], .up = ups[expert], .down = downs[expert]});
    }
  }

  std::optional<Name> tied_table(const ModelConfig& /*config*/, const Model& /*model*/) override {
    return has(output_name) ? std::nullopt : std::optional(words_name);
  }

  [[nodiscard]] bool has(const Name& name) const { return unread_.contains(name.in_gguf); }

  /// A tensor that is left over, such as a bias, means another forward pass than ours.
  void check_all_were_read() const {
    if (!unread_.empty()) fail("tensor " + unread_.begin()->first + " is not supported");
  }

 private:
  kd::Weights read_matrix(const kd::RuntimeDispatcher& importer, const Name& name,
                          std::int64_t outputs, std::int64_t inputs) {
    return read_stack(importer, name.in_gguf, {outputs, inputs},
                      {.inputs = inputs, .outputs = outputs})[0];
  }

  /// Imports each matrix of a tensor. Only that tensor is mapped, and only for that long.
  std::vector<kd::Weights> read_stack(const kd::RuntimeDispatcher& importer,
                                      const std::string& name,
                                      const std::vector<std::int64_t>& shape,
                                      const kd::GgufExtents& extents) {
    const auto entry = unread_.extract(name);
    if (!entry) fail("there is no tensor " + name);
    const GgufTensor& tensor = entry.mapped();
    if (tensor.shape != shape) {
      fail("tensor " + name + " has shape " + brief(tensor.shape) + ", expected " + brief(shape));
    }
    try {
      const std::filesystem::path file = path_of_part(path_, tensor.part);
      const MappedBytes mapped(file, tensor.offset, tensor.size);
      const std::size_t count = shape.size() == 3 ? shape.front() : 1;
      const std::size_t each = tensor.size / count;
      if (tensor.size % count != 0) throw std::runtime_error("its size does not match its shape");
      // Tensors that share bytes could make a model of any size from a small file.
      bytes_read_[tensor.part] += tensor.size;
      if (bytes_read_[tensor.part] > std::filesystem::file_size(file)) {
        throw std::runtime_error("the tensors up to it overlap: they are larger than the file");
      }
      std::vector<kd::Weights> matrices;
      for (std::size_t index = 0; index < count; ++index) {
        matrices.push_back(kd::import_gguf_weights(importer, kd::GgufType{tensor.type},
                                                   mapped.bytes().subspan(index * each, each),
                                                   extents));
      }
      return matrices;
    } catch (const std::exception& error) {
      const std::string part =
          tensor.part > 0 ? ", in part " + std::to_string(tensor.part + 1) : "";
      fail("tensor " + name + part + ": " + error.what());
    }
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error(path_.string() + ": " + cause);
  }

  std::filesystem::path path_;
  std::map<std::string, GgufTensor> unread_;
  std::map<int, std::uint64_t> bytes_read_;  ///< of each part
  kd::RuntimeDispatcher dispatcher_;
  /// Imports the vectors and the routers, which keep their values under `Precision::Fast` too.
  kd::RuntimeDispatcher unrounded_{{.max_threads = 1}};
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

  // These files order the rows of Q and K so that the elements that rotate together are neighbours.
  const std::string type = settings.text("model_type");
  if (type == "llama" || type == "granitemoe") model.rope.style = kd::RopeStyle::Interleaved;

  // Llama 3's rope scaling comes as a divisor for each frequency.
  if (const Name name{"", "rope_freqs.weight"}; tensors.has(name)) {
    const std::vector<float> divisors = tensors.vector(name, std::ssize(model.frequencies));
    for (std::size_t pair = 0; pair < divisors.size(); ++pair) {
      model.frequencies[pair] /= divisors[pair];
    }
    check_frequencies(settings, model);
  }
  tensors.check_all_were_read();
  return model;
}

}  // namespace examples::generate
