# A script for `cmake -P`. Succeeds if COMPILER, given INCLUDES and DEFINITIONS, refuses SOURCE with
# the message that its first line asks for: `// expect: REGEX`. A line `// flags: FLAGS` adds those,
# and `// lines: N` limits the length of the message.
cmake_minimum_required(VERSION 3.25)

file(READ "${SOURCE}" text)
if(NOT text MATCHES "^// expect: ([^\n]+)")
  message(FATAL_ERROR "${SOURCE} must start with `// expect: REGEX`")
endif()
set(expected "${CMAKE_MATCH_1}")
set(flags "")
if(text MATCHES "\n// flags: ([^\n]+)")
  separate_arguments(flags UNIX_COMMAND "${CMAKE_MATCH_1}")
endif()

list(REMOVE_ITEM INCLUDES "")
list(REMOVE_ITEM DEFINITIONS "")
list(TRANSFORM INCLUDES PREPEND -I)
list(TRANSFORM DEFINITIONS PREPEND -D)
execute_process(
  COMMAND "${COMPILER}" -std=c++20 -fsyntax-only -DKDISPATCH_ALLOW_UNOPTIMIZED ${flags}
    ${INCLUDES} ${DEFINITIONS} "${SOURCE}"
  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)

if(status EQUAL 0)
  message(FATAL_ERROR "${SOURCE} compiled, but should fail with: ${expected}")
elseif(NOT output MATCHES "${expected}")
  message(FATAL_ERROR "${SOURCE} should fail with: ${expected}\nIt failed with:\n${output}")
endif()
if(text MATCHES "\n// lines: ([0-9]+)")
  set(most "${CMAKE_MATCH_1}")
  string(REGEX REPLACE "[^\n]" "" breaks "${output}")
  string(LENGTH "${breaks}" lines)
  if(lines GREATER most)
    message(FATAL_ERROR "${SOURCE} should fail in ${most} lines, not ${lines}:\n${output}")
  endif()
endif()
