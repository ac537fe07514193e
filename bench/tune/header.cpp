#include "header.hpp"

#include <kdispatch/tune/fields.hpp>
#include <sstream>

#include "text.hpp"

namespace tuner {
namespace {

const char* type_name(kd::ElementType) { return "ElementType"; }
const char* type_name(kd::Layout) { return "Layout"; }
const char* type_name(kd::Causal) { return "Causal"; }
const char* type_name(kd::ImageLayout) { return "ImageLayout"; }
const char* type_name(kd::ConvWeightsForm) { return "ConvWeightsForm"; }
const char* type_name(kd::Path) { return "Path"; }
const char* type_name(kd::SpecializationTensorConfig) { return "SpecializationTensorConfig"; }
const char* type_name(kd::TileSizeSelection) { return "TileSizeSelection"; }
const char* type_name(kd::UnitTiling) { return "UnitTiling"; }
const char* type_name(const kd::MatmulProblem&) { return "MatmulProblem"; }
const char* type_name(const kd::SdpaProblem&) { return "SdpaProblem"; }
const char* type_name(const kd::ConvProblem&) { return "ConvProblem"; }

/// The enumerator for one of the log's words: `Q4_K` for q4_k, but `RowMajor` for row_major.
std::string enumerator(std::string_view word, bool all_capitals) {
  std::string result;
  bool starts_part = true;
  for (const char letter : word) {
    const bool raised = (all_capitals || starts_part) && letter >= 'a';
    starts_part = letter == '_';
    if (all_capitals || !starts_part)
      result += raised ? static_cast<char>(letter - 'a' + 'A') : letter;
  }
  return result;
}

/// The C++ expression for a value. A `TunedChoice` leaves out the fields that have their defaults.
template <class T>
std::string code_for(T value) {
  if constexpr (std::is_enum_v<T>) {
    return std::string("kd::") + type_name(value) + "::" +
           enumerator(kd::detail::name_of(value, kd::detail::words_for(value)),
                      std::same_as<T, kd::ElementType>);
  } else if constexpr (std::same_as<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::integral<T>) {
    return std::to_string(value);
  } else {
    std::string fields;
    kd::detail::for_each_field(value, [&]<class Field>(const char* name, const Field& field) {
      if constexpr (std::same_as<T, kd::TunedChoice>) {
        if (field == Field{}) return;
      }
      if (!fields.empty()) fields += ", ";
      if (std::is_aggregate_v<T>) fields.append(".").append(name).append(" = ");
      fields += code_for(field);
    });
    return '{' + fields + '}';
  }
}

}  // namespace

std::string header_text(std::span<const kd::TuningEntry> entries,
                        const std::optional<kd::KernelConfig>& kernel, kd::Precision precision,
                        std::string_view machine) {
  std::string config = kernel ? ".kernel = " + code_for(*kernel) : "";
  if (precision == kd::Precision::Fast)
    config.append(kernel ? ", " : "").append(".precision = kd::Precision::Fast");
  std::ostringstream out;
  out << header_mark << " on " << machine << ".\n"
      << "// Use it as kdispatch::Dispatcher<tuned::config, &tuned::table>.\n"
      << "#pragma once\n\n#include <array>\n#include <kdispatch/tuning_table.hpp>\n\n"
      << "namespace tuned {\n\nnamespace kd = ::kdispatch;\n\n"
      << "inline constexpr kd::Config config{" << config
      << "};\n\ninline constexpr kd::StaticTuningTable table{std::array<kd::TuningEntry, "
      << entries.size() << ">{\n";
  for (const kd::TuningEntry& entry : entries) {
    out << "    kd::TuningEntry{\n        kd::";
    std::visit([&](const auto& one) { out << type_name(one) << code_for(one); }, entry.problem);
    out << ",\n        " << code_for(entry.choice) << "},\n";
  }
  out << "}};\n\n}  // namespace tuned\n";
  return out.str();
}

}  // namespace tuner
