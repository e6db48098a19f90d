// Runs a command as a user would.
#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "datapath/checks.h"

namespace uct_ud::test {

struct Outcome {
    int exit_status = -1;
    std::string out;
    std::string err;
};

/// With no variable but PATH, and for at most two minutes. `command` may start with assignments.
inline Outcome run(const std::string& command) {
    const TemporaryFolder folder;
    const std::string line = "timeout 120 env -i PATH=\"$PATH\" HOME=" + folder / "" + " " +
                             command + " >" + folder / "out" + " 2>" + folder / "err";
    const int status = std::system(line.c_str());
    return {WEXITSTATUS(status), read_file(folder / "out"), read_file(folder / "err")};
}

inline bool is_installed(const std::string& program) {
    return run("sh -c 'command -v " + program + "'").exit_status == 0;
}

inline std::vector<std::string> lines_of(const std::string& text) {
    std::vector<std::string> lines;
    std::istringstream stream{text};
    for (std::string line; std::getline(stream, line);) lines.push_back(line);
    return lines;
}

}  // namespace uct_ud::test
