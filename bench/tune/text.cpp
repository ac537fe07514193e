#include "text.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <kdispatch/base/arithmetic.hpp>
#include <optional>
#include <utility>

namespace tuner {
namespace {

using kd::detail::fail;
constexpr auto npos = std::string_view::npos;

/// A path is the standard library's converter between UTF-16 and UTF-8.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  if (big_endian != (std::endian::native == std::endian::big)) {
    for (char16_t& unit : units) unit = std::rotl<std::uint16_t>(unit, 8);
  }
  try {
    const std::u8string text = std::filesystem::path(units).u8string();
    return {text.begin(), text.end()};
  } catch (const std::runtime_error&) {
    fail("it starts as UTF-16, but is not; save it as UTF-8");
  }
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  if (text.find(from) == npos) return;
  std::string result;
  std::size_t done = 0;
  for (std::size_t at = text.find(from); at != npos; at = text.find(from, done)) {
    result.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  text = std::move(result.append(text, done));
}

/// East Asian keyboards type U+FF01 to U+FF5E for the ASCII characters.
void narrow_full_width(std::string& text) {
  for (char letter = '!'; letter <= '~'; ++letter) {
    const int code = letter - ' ';
    const std::string wide{'\xEF', static_cast<char>(0xBC + code / 64),
                           static_cast<char>(0x80 + code % 64)};
    replace_all(text, wide, {&letter, 1});
  }
}

/// Plain digits, or groups of three with one kind of mark between them.
std::optional<kd::Index> grouped_digits(std::string_view text) {
  std::string digits(text);
  if (const std::size_t first = text.find_first_of(",. '_"); first != npos) {
    if (first == 0 || first > 3 || text[0] == '0' || (text.size() - first) % 4 != 0) return {};
    digits.resize(first);
    for (std::size_t at = first; at < text.size(); at += 4) {
      if (text[at] != text[first]) return {};
      digits += text.substr(at + 1, 3);
    }
  }
  if (digits.empty() || !std::ranges::all_of(digits, is_digit)) return {};
  kd::Index value = kd::detail::max_index;  // stays so if the number is larger
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

/// A number with a decimal mark, and only zeros after it.
std::optional<kd::Index> zero_fraction(std::string_view text) {
  const std::size_t mark = text.find_last_of(".,");
  if (mark == npos || text.find(text[mark]) != mark ||
      text.find_first_not_of('0', mark + 1) != npos)
    return {};
  return grouped_digits(text.substr(0, mark));
}

std::optional<kd::Index> scientific(std::string_view name, std::string_view text) {
  const std::size_t e = text.find_first_of("eE");
  const auto exponent = grouped_digits(trimmed(text.substr(e + 1), "+"));
  std::string digits(text.substr(0, e));
  if (digits.size() > 1 && digits.find_first_of(".,") != 1) return {};
  if (digits.size() > 1) digits.erase(1, 1);
  if (!exponent || digits.empty() || !std::ranges::all_of(digits, is_digit)) return {};
  const std::size_t count = static_cast<std::size_t>(*exponent) + 1;
  if (count > digits.size())
    fail(name, " is ", shown(text), ", which may have been rounded; write all of its digits");
  return zero_fraction(digits.substr(0, count).append(1, '.').append(digits, count));
}

}  // namespace

std::string plain_text(std::string bytes) {
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\xD0\xCF\x11\xE0"))
    fail("this is a workbook or an archive; save the table as CSV");
  if (bytes.size() >= 2) {
    const bool big_endian = bytes.starts_with("\xFE\xFF") || bytes[0] == '\0';
    if (big_endian || bytes.starts_with("\xFF\xFE") || bytes[1] == '\0')
      bytes = from_utf16(bytes, big_endian);
  }
  if (bytes.find('\xEF') != npos) narrow_full_width(bytes);
  constexpr std::pair<std::string_view, std::string_view> replacements[] = {
      {"\r\r\n", "\n"}, {"\r\n", "\n"},  {"\r", "\n"},     {"\x1A", ""},    {"\uFEFF", ""},
      {"\u200B", ""},   {"\u00A0", " "}, {"\u202F", " "},  {"\u2009", " "}, {"\u00D7", "x"},
      {"\u2018", "'"},  {"\u2019", "'"}, {"\u201C", "\""}, {"\u201D", "\""}};
  for (const auto& [from, to] : replacements) replace_all(bytes, from, to);
  // Windows-1252's no-break space. In UTF-8 this byte never follows an ASCII one.
  for (std::size_t at = bytes.find('\xA0'); at != npos; at = bytes.find('\xA0', at + 1)) {
    if (at == 0 || static_cast<unsigned char>(bytes[at - 1]) < 0x80) bytes[at] = ' ';
  }
  return bytes;
}

std::string_view trimmed(std::string_view text, std::string_view blanks) {
  const std::size_t first = text.find_first_not_of(blanks);
  return first == npos ? "" : text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

std::string shown(std::string_view text) {
  std::string result(text.substr(0, 40));
  std::ranges::replace_if(
      result, [](unsigned char letter) { return letter < ' '; }, '?');
  return '\'' + result + (text.size() > 40 ? "...'" : "'");
}

kd::Index whole_number(std::string_view name, std::string_view text) {
  const std::string_view number = text.substr(text.starts_with('+') ? 1 : 0);
  const auto plain =
      number.find_first_of("eE") != npos ? scientific(name, number) : grouped_digits(number);
  const auto decimal = zero_fraction(number);
  if (plain && decimal) {
    fail(name, " is ", shown(text), ", which could be ", *decimal, " or ", *plain,
         "; write plain digits");
  }
  if (!plain && !decimal) fail(name, " is ", shown(text), ", expected a whole number, 0 or more");
  const kd::Index value = plain ? *plain : *decimal;
  if (value == kd::detail::max_index) fail(name, " is ", shown(text), ", which is too large");
  return value;
}

}  // namespace tuner
