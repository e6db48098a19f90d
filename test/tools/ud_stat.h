// Runs ud_stat.
#pragma once

#include <nlohmann/json.hpp>

#include "tools/shell.h"

namespace uct_ud::test {

using Json = nlohmann::json;

inline Outcome ud_stat(const std::string& arguments) { return run(UD_STAT " " + arguments); }

/// Fails the test unless it exits with 0.
inline Json ud_stat_json(const std::string& arguments) {
    const Outcome outcome = ud_stat("--json " + arguments);
    EXPECT_EQ(outcome.exit_status, 0) << outcome.err;
    return Json::parse(outcome.out);
}

}  // namespace uct_ud::test
