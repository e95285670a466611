// Each function declares one command, in the file of its name.
#pragma once

#include "command.hpp"

namespace attest::cli {

void declare_bundle(Command& root);
void declare_check(Command& root);
void declare_doctor(Command& root);
void declare_fuzz(Command& root);
void declare_judge(Command& root);
void declare_merge(Command& root);
void declare_report(Command& root);
void declare_route(Command& root);
void declare_run(Command& root);
void declare_scan(Command& root);
void declare_shrink(Command& root);
void declare_trace(Command& root);

}  // namespace attest::cli
