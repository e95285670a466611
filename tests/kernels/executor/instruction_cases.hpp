// The cases of the instruction test, in the notation that instructions/README.md describes.
#pragma once

#include <string>
#include <vector>

namespace attest::executor {

std::vector<std::string> written_cases();    // the tables in instructions/
std::vector<std::string> generated_cases();  // the regular families: comparisons, loads, stores and atomics

std::vector<std::string> matrix_opcodes_tested();  // by matrix_test.cpp

std::vector<std::string> split(const std::string& text, const std::string& separator);  // leaves out empty pieces

}  // namespace attest::executor
