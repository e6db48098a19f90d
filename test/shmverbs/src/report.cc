#include "report.h"

#include <unistd.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <utility>

#include "config.h"

namespace shmverbs {
namespace {

constexpr uint64_t kMaxMessages = 10;
constexpr const char* kNames[kCounterCount] = {
    "posted",          "post_calls",    "send_cqes",         "recv_cqes",
    "injected_drops",  "injected_dups", "injected_reorders", "no_receive_drops",
    "ring_full_drops", "qkey_drops",    "unreachable_drops"};

struct alignas(64) Block {
    uint64_t values[kCounterCount];
    Block* next;
};

std::atomic<Block*> blocks;
std::atomic<uint64_t> violations;
std::mutex messages_mutex;
auto& messages = *new std::vector<std::string>;  // outlives the program's own destructors

[[gnu::destructor]] void print_summary() {
    if (!blocks || !(config.print_counters || violations)) return;
    std::string line;
    for (int i = 0; i < kCounterCount; ++i) {
        uint64_t sum = 0;
        for (const Block* block = blocks; block; block = block->next) sum += block->values[i];
        line += std::string(kNames[i]) + "=" + std::to_string(sum) + " ";
    }
    fprintf(stderr, "shmverbs[%d]: %sviolations=%lu\n", getpid(), line.c_str(), violations.load());
}

}  // namespace

uint64_t* new_counters() {
    auto* block = new Block{{}, blocks};
    while (!blocks.compare_exchange_weak(block->next, block)) {
    }
    return block->values;
}

void violation(const char* format, ...) {
    const uint64_t count = ++violations;
    if (count > kMaxMessages) return;
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "shmverbs[%d]: VIOLATION %lu: %s%s\n", getpid(), count, text,
            count == kMaxMessages ? " (further ones are only counted)" : "");
    if (config.abort_on_violation) abort();
    const std::lock_guard guard(messages_mutex);
    messages.emplace_back(text);
}

std::vector<std::string> take_violation_messages() {
    const std::lock_guard guard(messages_mutex);
    violations = 0;
    return std::exchange(messages, {});
}

void fatal(const char* what) {
    fprintf(stderr, "shmverbs[%d]: %s: %m\n", getpid(), what);
    abort();
}

}  // namespace shmverbs
