find_package(nlohmann_json 3 REQUIRED)

add_executable(kdispatch_tune_tests
  doubtful_rows_test.cpp forecast_test.cpp shapes_test.cpp tuning_file_test.cpp)
target_include_directories(kdispatch_tune_tests PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_compile_definitions(kdispatch_tune_tests PRIVATE
  TUNE_TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(kdispatch_tune_tests PRIVATE -O0)
target_link_libraries(kdispatch_tune_tests PRIVATE
  kdispatch_tune_formats nlohmann_json::nlohmann_json GTest::gtest_main)
kdispatch_compile_together(kdispatch_tune_tests)
add_dependencies(kdispatch_tests kdispatch_tune_tests)
add_test(NAME tune.formats COMMAND kdispatch_tune_tests)

if(NOT CMAKE_CROSSCOMPILING)
  add_dependencies(kdispatch_tests kdispatch-tune)
  set(includes "$<TARGET_PROPERTY:kdispatch_compiled,INTERFACE_INCLUDE_DIRECTORIES>")
  set(definitions "$<TARGET_PROPERTY:kdispatch_compiled,INTERFACE_COMPILE_DEFINITIONS>")
  add_test(NAME tune.command COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/command.sh"
    $<TARGET_FILE:kdispatch-tune> "${CMAKE_CXX_COMPILER}"
    "-I$<JOIN:${includes},;-I>" "-D$<JOIN:${definitions},;-D>" COMMAND_EXPAND_LISTS)
endif()
