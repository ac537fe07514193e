// The two functions that ONNX Runtime looks up in the library, and the factory of providers.
#include "onnx/provider.hpp"

namespace examples::onnx {
namespace {

#define TEXT_OF(number) #number
#define VERSION_OF(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

/// Offers the provider for the first CPU. It needs no memory or streams of its own.
struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{} {
    ort_version_supported = api_version;
    GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "kdispatch"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept {
      return VERSION_OF(KDISPATCH_VERSION_MAJOR, KDISPATCH_VERSION_MINOR, KDISPATCH_VERSION_PATCH);
    };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                             std::size_t count, OrtEpDevice** offers, std::size_t room,
                             std::size_t* offered) noexcept -> OrtStatus* {
      *offered = 0;
      for (const OrtHardwareDevice* const device : std::span(devices, room > 0 ? count : 0)) {
        if (Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
        *offered = 1;
        return Ort::GetEpApi().CreateEpDevice(self, device, nullptr, nullptr, offers);
      }
      return nullptr;
    };
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                  std::size_t, const OrtSessionOptions* session, const OrtLogger*,
                  OrtEp** provider) noexcept {
      return as_status([&] { *provider = new Provider(Options(session)); });  // NOLINT(*-at-new)
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }
};

}  // namespace
}  // namespace examples::onnx

extern "C" {

[[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* /*registered_name*/,
                                                            const OrtApiBase* base,
                                                            const OrtLogger* /*logger*/,
                                                            OrtEpFactory** factories,
                                                            std::size_t room, std::size_t* count) {
  using namespace examples::onnx;
  const OrtApi* const api = base->GetApi(api_version);
  Ort::InitApi(api != nullptr ? api : base->GetApi(1));  // Every version can make a status.
  return as_status([&] {
    if (api == nullptr)
      fail("ONNX Runtime ", base->GetVersionString(), " is too old: 1.23 is needed");
    if (room == 0) fail("ONNX Runtime has no room for a factory");
    *factories = new Factory;
    *count = 1;
  });
}

[[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<examples::onnx::Factory*>(factory);
  return nullptr;
}
}
