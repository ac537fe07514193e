// The tensors of a model, under their names in a Hugging Face folder and in a GGUF file.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "generate/settings.hpp"

namespace examples::generate {

using Shape = std::vector<std::int64_t>;

struct Name {
  std::string in_folder;
  std::string in_gguf;

  Name operator+(const Name& rest) const {
    return {in_folder + rest.in_folder, in_gguf + rest.in_gguf};
  }
};

inline const Name words_name{"model.embed_tokens.weight", "token_embd.weight"};
inline const Name output_name{"lm_head.weight", "output.weight"};

/// A tensor that holds `parts` matrices one above another, perhaps once for each of `experts`.
struct Stack {
  std::int64_t outputs = 0;  ///< of each matrix
  std::int64_t inputs = 0;
  std::int64_t parts = 1;
  std::int64_t experts = 0;
  /// True for a small matrix whose errors matter much. A folder's then stays in f32.
  bool is_exact = false;

  [[nodiscard]] std::int64_t count() const { return parts * std::max<std::int64_t>(experts, 1); }
  [[nodiscard]] Shape shape() const {
    return experts > 0 ? Shape{experts, parts * outputs, inputs} : Shape{parts * outputs, inputs};
  }
};

/// Each call checks that the tensor has the shape that is asked for.
class Tensors {
 public:
  virtual ~Tensors() = default;
  [[nodiscard]] virtual bool is_gguf() const = 0;
  virtual bool has(const Name& name) = 0;
  virtual std::vector<float> values(const Name& name, const Shape& shape) = 0;
  virtual std::vector<kd::Weights> matrices(const Name& name, const Stack& stack) = 0;
  /// Names the one matrix that is both the embedding and the output layer, if they are tied.
  virtual std::optional<Name> tied_table(const ModelConfig& config, const Settings& settings) = 0;

  kd::Weights matrix(const Name& name, const Stack& stack) { return matrices(name, stack).front(); }

  /// The gamma of a norm. The folders of some models hold 1 less.
  std::vector<float> gamma(const Name& name, std::int64_t size, const Settings& settings) {
    std::vector<float> found = values(name, {size});
    for (float& value : found) value += settings.has_offset_norms && !is_gguf() ? 1 : 0;
    return found;
  }
};

}  // namespace examples::generate
