// `ud_sim fabric NAME=VALUE...`: one run on the leaf-spine fabric. It is all in this header, as
// each unit that includes CLI11 takes long to compile.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <map>

#include "fabric_run.h"

namespace uct_ud::sim {

class FabricCommand {
  public:
    explicit FabricCommand(CLI::App& app)
        : command_{*app.add_subcommand("fabric", "One run on a leaf-spine fabric, only if named")} {
        command_.footer(
            "Arguments may be written NAME=VALUE. Exits with 1 if a transfer fails or the time "
            "is above `most`.");
        command_.option_defaults()->always_capture_default();
        add_load();
        add_fabric();
        add_hosts();
        add("limit_s", settings_.limit_s, 0, 1e6, "Gives up after this much virtual time");
        add("seed", settings_.seed, 0, 1e7, "Decides the flows, their hashes and all chance");
        add("most", most_, 0, 1e9, "The longest time that passes, in bounds; 0 is any");
        command_.add_option("--matrix", matrix_,
                            "Only writes the flows to this file, for htsim, and prints the bound");
    }

    /// As CLI11 takes them: in reverse, and with dashes before each NAME=VALUE.
    static std::vector<std::string> words_of(int argc, char** argv) {
        std::vector<std::string> words;
        for (int i = argc - 1; i > 0; --i) {
            const std::string word = argv[i];
            const bool is_setting = word[0] != '-' && word.find('=') != std::string::npos;
            words.push_back(is_setting ? "--" + word : word);
        }
        return words;
    }

    [[nodiscard]] bool is_chosen() const { return command_.parsed(); }

    /// Returns the exit status.
    [[nodiscard]] int run() const {
        const FabricPlan plan{settings_};
        if (!matrix_.empty()) {
            if (!(std::ofstream{matrix_} << plan.matrix() << std::flush)) {
                throw std::runtime_error{"cannot write " + matrix_ + ": name another file"};
            }
            fmt::print("{:.1f}\n", plan.bound() / kMicrosecond);
            return 0;
        }
        const FabricResult result = run_fabric(plan);
        fmt::print("{}\n", result.to_string());
        return result.failed > 0 || (most_ > 0 && result.ratio() > most_) ? 1 : 0;
    }

  private:
    template <class Number>
    void add(const std::string& name, Number& value, double least, double most,
             const char* meaning) {
        // CLI::Range would let "nan" through.
        const auto check = [least, most](const std::string& word) {
            const double number = std::strtod(word.c_str(), nullptr);
            return number >= least && number <= most
                       ? ""
                       : fmt::format("give a number from {} to {}", least, most);
        };
        command_.add_option("--" + name, value, meaning)->check(check);
    }
    template <class Choice>
    void add(const std::string& name, Choice& value, const std::map<std::string, Choice>& choices,
             const char* meaning) {
        const auto choose = [&value, choices](const std::string& word) {
            value = choices.at(word);
        };
        CLI::Option& option =
            *command_.add_option_function<std::string>("--" + name, choose, meaning);
        option.check(CLI::IsMember(choices));
        for (const auto& [word, choice] : choices) {
            if (choice == value) option.default_str(word);
        }
    }

    void add_load() {
        add("load", settings_.load,
            {{"perm", Load::kPermutation},
             {"a2a", Load::kAllToAll},
             {"ring", Load::kRing},
             {"incast", Load::kIncast},
             {"pair", Load::kPair}},
            "Each to one, each to all, round a ring, to host 0, or from host 0");
        add("kib", settings_.kib, 1, 1 << 22, "The size of a message");
        add("senders", settings_.senders, 1, 1e6, "Of an incast");
        add("steps", settings_.steps, 1, 1e6,
            "Of each of the two chains that a host begins on a ring");
        add("rpc", settings_.rpc, 0, 1e9,
            "Mean microseconds between a host's 512 B calls; 0 is none");
    }
    void add_fabric() {
        add("leaves", settings_.leaves, 1, 1024, "Switches with hosts");
        add("per_leaf", settings_.per_leaf, 1, 1024, "Hosts on each");
        add("spines", settings_.spines, 1, 1024, "Switches with a cable to each leaf");
        add("gbps", settings_.gbps, 0.001, 1e4, "The rate of every link");
        add("hop_ns", settings_.hop_ns, 1, 1e9, "The delay of every link");
        add("buffer_kib", settings_.buffer_kib, 5, 1e9,
            "Of each port, which drops what does not fit");
        add("ecn_low_kib", settings_.ecn_low_kib, 0, 1e9, "The queue at which marking begins");
        add("ecn_high_kib", settings_.ecn_high_kib, 0, 1e9, "The queue at which all are marked");
        command_.add_option("--priority", settings_.priority,
                            "1: packets below 1 KiB pass the switches' queues");
        add("routing", settings_.routing,
            {{"ecmp", Routing::kEcmp}, {"host", Routing::kHost}, {"spray", Routing::kSpray}},
            "By flow label; the same, and adapters rotate labels; or at random");
        add("paths", settings_.paths, 1, 1 << 20, "The labels that they rotate");
        add("fault", settings_.fault,
            {{"none", CableFault::kNone},
             {"slow", CableFault::kSlow},
             {"dead", CableFault::kDead},
             {"lossy", CableFault::kLossy}},
            "Of the cable from leaf 0 to spine 0. A slow one has a quarter of the rate");
        add("loss", settings_.loss, 0, 1, "Of a lossy one");
        add("fault_at", settings_.fault_at, 0, 1e3,
            "When it turns dead or lossy, in healthy bounds");
    }
    void add_hosts() {
        add("labels", settings_.labels, 1, 64,
            "The flow labels that an adapter lets a sender choose among");
        command_.add_option("--rehash", settings_.rehash,
                            "1: a refreshed address handle has a new label");
        command_.add_option("--small_queue", settings_.small_queue,
                            "1: packets below 1 KiB have a send queue of their own");
        add("completion_ns", settings_.completion_ns, 0, 1e9,
            "From a packet's last bit to its send completion");
        add("jitter_ns", settings_.jitter_ns, 0, 1e9,
            "A host polls up to this much later than a packet arrives");
        add("drift_ppm", settings_.drift_ppm, 0, 1e5,
            "Each clock gains or loses up to this many microseconds a second");
    }

    CLI::App& command_;
    FabricSettings settings_;
    double most_ = 0;
    std::string matrix_;
};

}  // namespace uct_ud::sim
