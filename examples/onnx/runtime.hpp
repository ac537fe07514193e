// ONNX Runtime's C++ wrappers. The plug-in does not link ONNX Runtime: it is handed the table of
// functions when it is loaded.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <cstdint>

#include "onnx/tensor.hpp"

namespace examples::onnx {

/// The plug-in calls nothing newer than version 1.23 of the interface, whatever the headers offer.
inline constexpr std::uint32_t api_version = 23;
inline constexpr const char* provider_name = "KdispatchExecutionProvider";

inline Type type_of(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return Type::Float;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return Type::Int64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return Type::Uint8;
    default: return Type::Other;
  }
}

inline Tensor borrowed(Ort::ConstValue value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  return Tensor::dense(type_of(info.GetElementType()), value.GetTensorRawData(), info.GetShape());
}

}  // namespace examples::onnx
