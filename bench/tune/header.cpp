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

std::string camel_case(std::string_view word) {
  std::string result;
  while (!word.empty()) {
    std::string part(take_until(word, '_'));
    if (part[0] >= 'a') part[0] = static_cast<char>(part[0] - 'a' + 'A');
    result += part;
  }
  return result;
}

template <class T>
std::string code_for(T value) {
  if constexpr (std::is_enum_v<T>) {
    if constexpr (std::same_as<T, kd::ElementType>) {
      if (value == T::BF16) return "kd::ElementType::BF16";  // two capitals
    }
    return std::string("kd::") + type_name(value) +
           "::" + camel_case(kd::detail::name_of(value, kd::detail::words_for(value)));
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
                        const std::optional<kd::KernelConfig>& kernel, std::string_view machine) {
  std::ostringstream out;
  out << header_mark << " on " << machine << ".\n"
      << "// Use it as kdispatch::Dispatcher<tuned::config, &tuned::table>.\n"
      << "#pragma once\n\n#include <array>\n#include <kdispatch/tuning_table.hpp>\n\n"
      << "namespace tuned {\n\nnamespace kd = ::kdispatch;\n\n"
      << "inline constexpr kd::Config config{" << (kernel ? ".kernel = " + code_for(*kernel) : "")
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
