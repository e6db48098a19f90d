// The survey, for people.
#include <fmt/core.h>

#include <sstream>

#include "survey.h"

namespace ud_info {
namespace {

std::string paragraph(const std::string& text, std::size_t indent) {
    constexpr std::size_t kWidth = 80;
    const std::string margin(indent - 1, ' ');
    std::string lines;
    std::string line = margin;
    std::istringstream words{text};
    for (std::string word; words >> word;) {
        if (line != margin && line.size() + word.size() >= kWidth) {
            lines.append(line).append("\n");
            line = margin;
        }
        line.append(" ").append(word);
    }
    return lines + line + "\n";
}

std::string kibibytes(std::uint64_t bytes) { return fmt::format("{} KiB", (bytes + 1023) / 1024); }

std::string describe(const uct_ud::DeviceInfo& device) {
    std::string text = fmt::format("  {:<5} {}  {}, MTU {}", to_string(device.datapath),
                                   device.name, device.link_layer, device.mtu);
    if (device.bits_per_second != 0) {
        text += fmt::format(", {:g} Gbit/s", static_cast<double>(device.bits_per_second) / 1e9);
    }
    text += device.usable ? "\n" : ", not usable\n";
    if (device.datapath == uct_ud::DatapathKind::kVerbs && device.usable) {
        text += fmt::format("        GID {} at index {}\n", device.address, device.gid_index);
        text += fmt::format("        queues of up to {}, {} gather entries, locks {}\n",
                            device.max_queue_depth, device.max_sge, kibibytes(device.locked_bytes));
    }
    return device.note.empty() ? text : text + paragraph(device.note, 8);
}

std::string describe(const Opened& opened) {
    const uct_ud::Capabilities& limits = opened.limits;
    std::string text;
    const auto row = [&](const char* name, const std::string& value) {
        text += fmt::format("  {:<17}{}\n", name, value);
    };
    row("datapath", to_string(limits.datapath));
    row("device", opened.device);
    if (limits.gid_index >= 0) row("GID index", std::to_string(limits.gid_index));
    row("MTU", fmt::format("{} bytes", limits.mtu));
    row("message", fmt::format("up to {} bytes, {} inline", limits.max_message, limits.max_inline));
    row("large message", fmt::format("up to {} bytes", limits.max_large));
    row("pieces",
        fmt::format("up to {}, {} without a copy", limits.max_iov, limits.max_zero_copy_iov));
    row("queues", fmt::format("{} send, {} receive", limits.tx_queue_depth, limits.rx_queue_depth));
    row("completions", limits.ordered_completions ? "in order" : "in any order");
    return text;
}

std::string describe(const uct_ud::SettingInfo& setting) {
    std::string text = fmt::format("  {}={}", setting.variable, setting.value);
    if (setting.value != setting.default_value) {
        text += fmt::format("  (default: {})",
                            setting.default_value.empty() ? "empty" : setting.default_value);
    }
    return text + "\n" + paragraph(setting.meaning, 6);
}

}  // namespace

std::string format_text(const Survey& survey) {
    std::string text = "Settings\n";
    for (const uct_ud::SettingInfo& setting : survey.settings) text += describe(setting);
    text += "\nDevices, preferred ones first\n";
    for (const uct_ud::DeviceInfo& device : survey.devices) text += describe(device);
    if (survey.devices.empty()) text += "  none\n";
    text += "\nAn interface with these settings\n";
    text += survey.opened ? describe(*survey.opened) : "  cannot be opened\n";
    text += fmt::format("\nLocked memory\n  limit: {}; one interface needs {}\n",
                        survey.locked_limit ? kibibytes(*survey.locked_limit) : "none",
                        survey.locked_need > 0 ? kibibytes(survey.locked_need) : "none on UDP");
    for (const std::string& advice : survey.advice) text += "\nAdvice\n" + paragraph(advice, 2);
    return text;
}

}  // namespace ud_info
