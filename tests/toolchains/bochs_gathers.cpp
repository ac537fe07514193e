// Bochs 2.7 refuses a gather or scatter whose indices are in zmm16 to zmm31. They are valid, and
// both GCC and OpenBLAS use them. on_avx512.sh preloads this library to carry them out.
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace {

using Byte = unsigned char;
using Vector = std::array<Byte, 64>;

// Where the standard XSAVE format keeps each part of the registers.
constexpr std::size_t xmm_offset = 160;
constexpr std::size_t in_use_offset = 512;
constexpr std::size_t ymm_upper_offset = 576;
constexpr std::size_t mask_offset = 1088;
constexpr std::size_t zmm_upper_offset = 1152;
constexpr std::size_t zmm16_offset = 1664;
constexpr Byte vector_parts = 0xE6;

constexpr std::array general_registers{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                       REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                       REG_R12, REG_R13, REG_R14, REG_R15};

template <class T>
std::int64_t read(const Byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

Byte& saved_byte(Byte* state, std::size_t number, std::size_t byte) {
  if (number >= 16) return state[zmm16_offset + 64 * (number - 16) + byte];
  if (byte >= 32) return state[zmm_upper_offset + 32 * number + byte - 32];
  if (byte >= 16) return state[ymm_upper_offset + 16 * number + byte - 16];
  return state[xmm_offset + 16 * number + byte];
}

Vector get_register(Byte* state, std::size_t number) {
  Vector vector{};
  for (std::size_t i = 0; i < vector.size(); ++i) vector[i] = saved_byte(state, number, i);
  return vector;
}

void set_register(Byte* state, std::size_t number, const Vector& vector) {
  for (std::size_t i = 0; i < vector.size(); ++i) saved_byte(state, number, i) = vector[i];
  state[in_use_offset] |= vector_parts;
}

bool is_gather(const Byte* code) { return (code[4] & 0xFC) == 0x90; }
bool is_scatter(const Byte* code) { return (code[4] & 0xFC) == 0xA0; }

/// The bytes are 62, three of EVEX fields, the opcode, ModRM, SIB and a displacement.
bool is_refused(const Byte* code) {
  return code[0] == 0x62 && (code[1] & 0x0F) == 2 && (code[2] & 0x7F) == 0x7D &&
         (code[3] & 0x98) == 0 && (is_gather(code) || is_scatter(code));
}

/// Returns the length of the instruction.
int carry_out(const Byte* code, const mcontext_t& cpu) {
  const auto inverted = [&](int bit) { return (code[1] >> bit & 1) == 0 ? 1U : 0U; };
  const unsigned mode = code[5] >> 6;
  const unsigned sib = code[6];
  auto* const state = reinterpret_cast<Byte*>(cpu.fpregs);
  const unsigned value_register = 16 * inverted(4) + 8 * inverted(7) + (code[5] >> 3 & 7);
  Vector values = get_register(state, value_register);
  const Vector indices = get_register(state, 16 + 8 * inverted(6) + (sib >> 3 & 7));
  const std::ptrdiff_t value_size = 4 << (code[2] >> 7);
  const std::ptrdiff_t index_size = 4 << (code[4] & 1);
  const std::ptrdiff_t lanes = (16 << (code[3] >> 5)) / std::max(value_size, index_size);

  const bool has_base = mode != 0 || (sib & 7) != 5;
  std::int64_t base = has_base ? cpu.gregs[general_registers.at(8 * inverted(5) + (sib & 7))] : 0;
  int length = 7;
  if (mode == 1) {
    base += read<std::int8_t>(code + length) * value_size;
    length += 1;
  } else if (mode == 2 || !has_base) {
    base += read<std::int32_t>(code + length);
    length += 4;
  }

  Byte* const mask = state + mask_offset + sizeof(std::int64_t) * (code[3] & 7);
  for (std::ptrdiff_t lane = 0; lane < lanes; ++lane) {
    if ((read<std::int64_t>(mask) >> lane & 1) == 0) continue;
    const Byte* const at = indices.data() + lane * index_size;
    const std::int64_t index = index_size == 4 ? read<std::int32_t>(at) : read<std::int64_t>(at);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    auto* const memory = reinterpret_cast<Byte*>(base + (index << (sib >> 6)));
    Byte* const value = values.data() + lane * value_size;
    if (is_gather(code)) {
      std::copy_n(memory, value_size, value);
    } else {
      std::copy_n(value, value_size, memory);
    }
  }
  if (is_gather(code)) {
    std::fill(values.begin() + lanes * value_size, values.end(), 0);
    set_register(state, value_register, values);
  }
  std::fill_n(mask, sizeof(std::int64_t), 0);
  return length;
}

void on_illegal_instruction(int signal, siginfo_t* info, void* context) {
  mcontext_t& cpu = static_cast<ucontext_t*>(context)->uc_mcontext;
  const auto* const code = static_cast<const Byte*>(info->si_addr);
  if (is_refused(code)) {
    cpu.gregs[REG_RIP] += carry_out(code, cpu);
  } else {
    std::signal(signal, SIG_DFL);  // it faults again on return
  }
}

[[gnu::constructor]] void install() {
  struct sigaction action {};
  action.sa_sigaction = on_illegal_instruction;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, nullptr);
}

}  // namespace
