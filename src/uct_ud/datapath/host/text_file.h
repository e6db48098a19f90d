// The small text files of /proc and /sys.
#pragma once

#include <array>
#include <cstdio>
#include <memory>

namespace uct_ud {

/// Calls `visit(const char*)` for each line. A file that cannot be read has none.
template <class Visit>
void for_each_line(const char* path, Visit visit) {
    const auto close = [](std::FILE* file) { std::fclose(file); };
    const std::unique_ptr<std::FILE, decltype(close)> file{std::fopen(path, "re")};
    std::array<char, 256> line{};
    while (file && std::fgets(line.data(), line.size(), file.get()) != nullptr) visit(line.data());
}

}  // namespace uct_ud
