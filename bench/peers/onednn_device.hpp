// What oneDNN's contestants share.
#pragma once

#include <dnnl.hpp>

#include <string>
#include <vector>

namespace bench {

using Desc = dnnl::memory::desc;
inline constexpr auto f32 = dnnl::memory::data_type::f32;
inline constexpr auto any_layout = dnnl::memory::format_tag::any;

struct Device {
  dnnl::memory wrap(const Desc& desc, void* data) const { return {desc, engine, data}; }

  dnnl::memory reordered(dnnl::memory from, const Desc& desc) {
    dnnl::memory to(desc, engine);
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    return to;
  }

  // Through the C interface: the C++ one builds a vector of arguments on every call.
  void execute(const dnnl::primitive& primitive, const std::vector<dnnl_exec_arg_t>& arguments) {
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive.get(), stream.get(), static_cast<int>(arguments.size()),
                               arguments.data()),
        "could not execute a primitive");
    stream.wait();
  }

  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
};

inline dnnl::primitive_attr with_own_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

inline std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
         std::to_string(version.patch);
}

}  // namespace bench
