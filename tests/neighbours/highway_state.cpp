// Usage: highway_state CASE
// kdispatch picks its instruction set once, so each case has a process of its own.
#include <hwy/targets.h>

#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <string_view>

namespace kd = kdispatch;

int main(int argc, char** argv) {
  const std::string_view name = argc == 2 ? argv[1] : "";
  constexpr std::int64_t vectors = ~(HWY_SCALAR | HWY_EMU128);
  hwy::ChosenTarget& chosen = hwy::GetChosenTarget();
  if (name == "all_disabled" || name == "disabled_and_chosen") hwy::DisableTargets(vectors);
  if (name == "disabled_and_chosen") chosen.Update(hwy::SupportedTargets());
  if (name == "chosen_by_hand") chosen.Update(HWY_SCALAR);
  if (name == "wide_disabled") hwy::DisableTargets(HWY_AVX2 | (HWY_AVX2 - 1));

  const bool was_chosen = chosen.IsInitialized();
  const auto index = chosen.GetIndex();
  const kd::Isa isa = kd::Machine::detect().isa;
  if (chosen.IsInitialized() != was_chosen || chosen.GetIndex() != index) return 1;

  const std::int64_t enabled = hwy::SupportedTargets();
  if (name == "all_disabled" || name == "disabled_and_chosen")
    return isa == kd::Isa::Scalar && (enabled & vectors) == 0 ? 0 : 2;
  if (name == "wide_disabled")
    return isa != kd::Isa::Avx2 && isa != kd::Isa::Avx512 &&
                   (isa == kd::Isa::Sse4) == ((enabled & HWY_SSE4) != 0)
               ? 0
               : 3;
  if (name == "chosen_by_hand" || name == "untouched")
    return (enabled & (HWY_SSE4 | HWY_NEON)) == 0 || isa != kd::Isa::Scalar ? 0 : 4;
  return 5;
}
