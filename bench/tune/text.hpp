// Decodes text and parses numbers, in the forms that people and spreadsheets write.
#pragma once

#include <kdispatch/base/fail.hpp>
#include <kdispatch/kdispatch.hpp>
#include <string>
#include <string_view>

namespace tuner {

namespace kd = kdispatch;

/// Converts UTF-8 or UTF-16 to UTF-8 whose lines end in '\n', without a byte order mark, unusual
/// spaces or curly quotes.
std::string plain_text(std::string bytes);

std::string_view trimmed(std::string_view text, std::string_view blanks = " \t");

/// Removes the text up to `separator`, and the separator, from `rest`, and returns the former.
std::string_view take_until(std::string_view& rest, char separator);

/// The text for a message: quoted, shortened and printable.
std::string shown(std::string_view text);

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Reads 3072, 3072.0, 3,072, 3 072 or 3.072E+03. Throws for 1,000, which could be 1 or 1000.
kd::Index whole_number(std::string_view name, std::string_view text);

/// Puts the line's number before the message of an `Error` from `body`.
template <class Body>
void at_line(kd::Index line, const Body& body) {
  try {
    body();
  } catch (const kd::Error& error) {
    kd::detail::fail("line ", line, ": ", error.what());
  }
}

}  // namespace tuner
