// From a row of the table of micro-kernels (plan/micro_kernels.hpp) to its functions. Only the rows
// that have a shape on this instruction set and take the format are instantiated.
#ifndef KDISPATCH_LOWP_TABLE_INL
#define KDISPATCH_LOWP_TABLE_INL

#include "kdispatch/detail/simd/matmul/block_multiply-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Returns `body(row)`, with the chosen row as a constant. It must be one that takes `Type`.
template <ElementType Type, class Result, std::uint8_t Row = 0, class Body>
Result with_kernel_row(KernelChoice chosen, const Body& body) {
  if constexpr (Row == micro_kernels.size()) {
    fail("kernel ", chosen, " is not built");
  } else {
    constexpr MicroKernel kernel = micro_kernels[Row];
    if constexpr (kernel.on(target_isa).mr > 0 && kernel.takes(format_of(Type))) {
      if (chosen.row == Row) return body(std::integral_constant<std::uint8_t, Row>());
    }
    return with_kernel_row<Type, Result, Row + 1>(chosen, body);
  }
}

template <ElementType Type, Instruction With>
auto decoding_codec() {
  if constexpr (With == Instruction::Bfloat16Dot) {
    return Bf16PairCodec<bfloat16>();
  } else if constexpr (Type == ElementType::BF16) {
    return Bf16Codec();
  } else if constexpr (Type == ElementType::F16) {
    return F16Codec<float16>();
  } else {
    return ExactCodec<bits_of(Type)>();
  }
}

/// The sweep and the dot products are filled in by `lowp_kernels`.
template <ElementType Type, std::uint8_t Row>
constexpr LowpKernels lowp_functions() {
  constexpr MicroKernel kernel = micro_kernels[Row];
  constexpr KernelShape tile = kernel.on(target_isa);
  LowpKernels table{};
  if constexpr (kernel.kind == KernelKind::Decoding) {
    table.multiply =
        multiply_lowp<decltype(decoding_codec<Type, kernel.instruction>()), tile.mr, tile.nr>;
  } else if constexpr (kernel.kind == KernelKind::Expanding) {
    table.multiply = multiply_lowp<F32Codec, tile.mr, tile.nr>;
    if constexpr (is_gguf(Type)) {
      table.expand = expand_fixed_blocks<Type>;
    } else {
      table.expand = expand_panels<ExactCodec<bits_of(Type)>>;
    }
  } else if constexpr (kernel.kind == KernelKind::Integer) {
    using Codec = IntegerCodec<kernel.instruction>;
    table.multiply = multiply_lowp<Codec, tile.mr, tile.nr>;
    table.code_offset = Codec::code_offset;
    table.shift = shift_row<typename Codec::Element>;
    table.correct = correct_row<float>;
  } else if constexpr (kernel.kind == KernelKind::BlockScaled) {
    constexpr Scheme scheme = scheme_of(Type, kernel.instruction, kernel.lhs);
    table.multiply = multiply_block_scaled<Type, scheme, tile.mr, tile.nr>;
    table.code_offset = byte_bias(format_of(Type));
    table.round = round_row<scheme>;
  }
  return table;
}

template <ElementType Type>
LowpKernels lowp_table_for(KernelChoice kernel) {
  return with_kernel_row<Type, LowpKernels>(kernel,
                                            [](auto row) { return lowp_functions<Type, row()>(); });
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
