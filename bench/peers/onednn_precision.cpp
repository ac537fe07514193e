// oneDNN's matmul on packed weights of 16 bits or fewer, where it has a kernel for this CPU.
#include <cstring>
#include <string_view>

#include "harness/precision_workload.hpp"
#include "peers/onednn_device.hpp"

namespace bench {
namespace {

using Type = dnnl::memory::data_type;
using Tag = dnnl::memory::format_tag;
using Plan = dnnl::matmul::primitive_desc;
constexpr Index block = 32;  // of q8 and q4

Type type_named(const std::string& name) {
  static const std::map<std::string, Type> types{
      {"f32", f32},     {"bf16", Type::bf16}, {"f16", Type::f16}, {"u7", Type::u8},
      {"u8", Type::u8}, {"s8", Type::s8},     {"q8", Type::s8},   {"q4", Type::s4}};
  return types.at(name);
}

// What a code of q8 or q4 is worth in the workload's values; 0 for the other types.
float scale_of(const std::string& weights) {
  return weights == "q8" ? 1.0F / 128 : weights == "q4" ? 1.0F / 8 : 0;
}

// Empty if oneDNN has only its reference loops for these types, or nothing.
Plan plan_for(const Case& spec, const Device& device, Tag b_layout) {
  const Index m = spec.integer("m"), n = spec.integer("n"), k = spec.integer("k");
  const std::string& weights = spec.text("weights");
  dnnl::primitive_attr attributes = with_own_scratchpad();
  if (scale_of(weights) > 0) {
    attributes.set_scales(DNNL_ARG_WEIGHTS, 0b11, {block, 1});
    attributes.set_fpmath_mode(dnnl::fpmath_mode::strict, true);
  }
  Plan plan(device.engine, {{m, k}, type_named(spec.text("activations")), Tag::ab},
            {{k, n}, type_named(weights), b_layout},
            {{m, n}, weights == "s8" ? Type::s32 : f32, Tag::ab}, attributes, true);
  if (!plan || std::string_view(plan.impl_info_str()).starts_with("ref")) return {};
  return plan;
}

// What each index along an axis adds to an element's offset in a blocked layout.
std::vector<Index> offsets_along(const Desc& desc, int axis) {
  const auto sizes = desc.get_inner_blks(), axes = desc.get_inner_idxs(),
             strides = desc.get_strides();
  std::vector<Index> offsets(desc.get_dims()[axis]);
  for (Index i = 0; i < std::ssize(offsets); ++i) {
    Index rest = i, stride = 1;
    for (Index level = std::ssize(sizes) - 1; level >= 0; stride *= sizes[level--]) {
      if (axes[level] != axis) continue;
      offsets[i] += rest % sizes[level] * stride;
      rest /= sizes[level];
    }
    offsets[i] += rest * strides[axis];
  }
  return offsets;
}

// On AVX2, oneDNN's own reorders take 100 ns for a 16-bit element, and can't pack a 4-bit one.
dnnl::memory packed_weights(Device& device, const Desc& desc, const auto& w) {
  const Type type = desc.get_data_type();
  const bool halves = type == Type::bf16 || type == Type::f16;
  std::array<std::uint16_t, 256> half_of{};  // for each code from -128 up
  if (halves) {
    std::array<float, 256> values{};
    for (int i = 0; i < 256; ++i) values[i] = float(i - 128) / 128;
    const dnnl::memory converted =
        device.reordered(device.wrap({{256}, f32, Tag::a}, values.data()), {{256}, type, Tag::a});
    std::memcpy(half_of.data(), converted.get_data_handle(), sizeof half_of);
  }
  dnnl::memory packed(desc, device.engine);
  auto* const bytes = static_cast<unsigned char*>(packed.get_data_handle());
  std::fill_n(bytes, desc.get_size(), 0);
  const std::vector<Index> rows = offsets_along(desc, 0), columns = offsets_along(desc, 1);
  for (Index row = 0; row < w.k; ++row) {
    for (Index column = 0; column < w.n; ++column) {
      const Index at = rows[row] + columns[column];
      const int code = w.b_code(row, column);
      if (halves) {
        std::memcpy(bytes + 2 * at, &half_of[code + 128], 2);
      } else if (type == Type::s4) {
        bytes[at / 2] |= (code >> 4 & 0xF) << at % 2 * 4;
      } else {
        bytes[at] = code;
      }
    }
  }
  return packed;
}

template <class A, class C>
void measure_plan(const Case& spec, Device& device, const Plan& plan, const std::string& method) {
  PrecisionWorkload<A, C> w(spec);
  const dnnl::matmul primitive(plan);
  const Desc given_a({w.m, w.k}, std::is_integral_v<A> ? Type::u8 : f32, Tag::ab);
  const dnnl::memory a = device.reordered(device.wrap(given_a, w.a.data()), plan.src_desc());
  const dnnl::memory b = packed_weights(device, plan.weights_desc(), w);
  const dnnl::memory c = device.wrap(plan.dst_desc(), w.c.data());
  const dnnl::memory scratchpad(plan.scratchpad_desc(), device.engine);

  std::vector<dnnl::memory> held;
  std::vector<std::vector<dnnl_exec_arg_t>> arguments;
  for (Index copy = 0; copy < w.copies(); ++copy) {
    held.emplace_back(b.get_desc(), device.engine);
    std::memcpy(held.back().get_data_handle(), b.get_data_handle(), b.get_desc().get_size());
    arguments.push_back({{DNNL_ARG_SRC, a.get()},
                         {DNNL_ARG_WEIGHTS, held.back().get()},
                         {DNNL_ARG_DST, c.get()},
                         {DNNL_ARG_SCRATCHPAD, scratchpad.get()}});
    if (const float scale = scale_of(spec.text("weights")); scale > 0) {
      held.emplace_back(Desc{{w.k / block, w.n}, f32, Tag::ab}, device.engine);
      std::fill_n(static_cast<float*>(held.back().get_data_handle()), w.k / block * w.n, scale);
      arguments.back().push_back({DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, held.back().get()});
    }
  }

  // Without VNNI it saturates pairs of products at 16 bits, by design, and so can't compete.
  if (spec.text("activations") == "u8") {
    device.execute(primitive, arguments[0]);
    if (w.errors().worst() > 1) return;
  }
  measure(spec, method, w, [&](Index copy) { device.execute(primitive, arguments[copy]); });
}

void run(const Case& spec) {
  const std::string& weights = spec.text("weights");
  if (!spec.flag("packed") || weights == "f32") return;
  if (spec.text("activations") == "q8" || spec.text("activations") == "coarse") return;
  Device device;
  const Plan plan = plan_for(spec, device, any_layout);
  if (!plan) return;
  if (weights != "s8") return measure_plan<float, float>(spec, device, plan, plan.impl_info_str());
  measure_plan<std::uint8_t, std::int32_t>(spec, device, plan, plan.impl_info_str());
  // Where it has no packed form for integers, the other plain one may be the faster.
  if (const Plan other = plan_for(spec, device, Tag::ba);
      other && plan.weights_desc().get_inner_nblks() == 0) {
    measure_plan<std::uint8_t, std::int32_t>(spec, device, other, "transposed");
  }
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::onednn_version(), bench::run); }
