// Everything that ud_info reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "uct_ud/uct_ud.h"

namespace ud_info {

/// What an interface got when it was opened with the current settings.
struct Opened {
    uct_ud::Capabilities limits;  ///< Its `device` is not valid.
    std::string device;
};

struct Survey {
    std::vector<uct_ud::DeviceInfo> devices;
    std::optional<Opened> opened;
    std::string open_error;
    std::optional<std::uint64_t> locked_limit;  ///< Empty if there is none.
    std::uint64_t locked_need = 0;              ///< Of one interface on the neediest port.
    std::vector<uct_ud::SettingInfo> settings;
    std::vector<std::string> advice;
    std::vector<std::string> warnings;
};

/// Opens and closes one interface; sends nothing.
uct_ud::Result<Survey> take_survey(const uct_ud::Config& config);

std::string format_text(const Survey& survey);
std::string format_json(const Survey& survey);

}  // namespace ud_info
