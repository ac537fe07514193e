find_package(nlohmann_json 3 REQUIRED)

add_library(kdispatch_tune_formats STATIC
  cells.cpp header.cpp problem.cpp shapes.cpp table.cpp text.cpp)
target_include_directories(kdispatch_tune_formats PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(kdispatch_tune_formats PUBLIC kdispatch::compiled)

add_executable(kdispatch-tune main.cpp)
target_link_libraries(kdispatch-tune PRIVATE kdispatch_tune_formats nlohmann_json::nlohmann_json)
install(TARGETS kdispatch-tune OPTIONAL)
