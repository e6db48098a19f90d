#include "program.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <cstring>

#include "sim/process/world.h"

extern "C" fi_provider* fi_prov_ini();

namespace fabric_model {
namespace {

constexpr std::uint64_t kKey = 1;
constexpr std::uint64_t kSpareKey = 2;
constexpr std::uint64_t kSpareSeed = 1U << 30U;
constexpr std::uint64_t kFloodTag = std::uint64_t{1} << 60U;

void must(ssize_t result) { require(result >= 0, fi_strerror(static_cast<int>(-result))); }

Bytes bytes_of(std::uint64_t value) {
    Bytes bytes(sizeof value);
    std::memcpy(bytes.data(), &value, sizeof value);
    return bytes;
}

}  // namespace

Program::Program(uct_ud::sim::Process& process, Ledger& ledger, std::size_t index,
                 const ProgramOptions& options)
    : process_{process}, ledger_{ledger}, index_{index}, orders_accesses_{options.orders_accesses} {
    process_.call([&] { open(options); });
    const auto arm = [this] {
        fid* queue = &cq_->fid;
        return fi_trywait(fabric_, &queue, 1) == 0 ? descriptor_ : -1;
    };
    process_.set_application({.progress = [this] { return poll() > 0; }, .arm = arm});
}

void Program::open(const ProgramOptions& options) {
    const fi_provider& provider = *fi_prov_ini();
    using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;
    const Info hints{fi_allocinfo(), fi_freeinfo};
    hints->caps = FI_TAGGED | FI_DIRECTED_RECV | FI_RMA | FI_ATOMIC;
    hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
    if (options.orders_accesses) hints->tx_attr->msg_order = FI_ORDER_WAS | FI_ORDER_RAS;
    if (options.automatic_progress) hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
    hints->fabric_attr->prov_name = strdup(provider.name);
    hints->fabric_attr->name = strdup("verbs");
    fi_info* found = nullptr;
    must(provider.getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &found));
    const Info info{found, fi_freeinfo};
    fi_av_attr av_attr{.type = FI_AV_TABLE};
    fi_cq_attr cq_attr{.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};
    must(provider.fabric(info->fabric_attr, &fabric_, nullptr));
    must(fi_domain(fabric_, info.get(), &domain_, nullptr));
    must(fi_av_open(domain_, &av_attr, &av_, nullptr));
    must(fi_cq_open(domain_, &cq_attr, &cq_, nullptr));
    must(fi_control(&cq_->fid, FI_GETWAIT, &descriptor_));
    must(fi_mr_reg(domain_, window_.data(), sizeof window_, FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
                   kKey, 0, &mr_, nullptr));
    open_spare();
    must(fi_endpoint(domain_, info.get(), &ep_, nullptr));
    must(fi_ep_bind(ep_, &av_->fid, 0));
    must(fi_ep_bind(ep_, &cq_->fid, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION));
    must(fi_enable(ep_));
}

void Program::open_spare() {
    spare_ = pattern(kSlice, kSpareSeed);
    must(fi_mr_reg(domain_, spare_.data(), kSlice, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, kSpareKey,
                   0, &spare_mr_, nullptr));
}

void Program::replace_spare() {
    process_.call([&] {
        must(fi_close(&spare_mr_->fid));
        ledger_.on_spare_closed(index_, std::move(spare_));
        open_spare();
    });
}

void Program::close_a_buffers_region() {
    if (buffer_mrs_.empty()) return;
    must(process_.call([&] { return fi_close(&buffer_mrs_.front()->fid); }));
    buffer_mrs_.pop_front();
}

Program::~Program() {
    process_.set_application({});
    process_.set_activity(uct_ud::sim::Activity::kAbsent);
    process_.call([&] {
        if (is_open()) fi_close(&ep_->fid);
        for (fid_mr* region : buffer_mrs_) fi_close(&region->fid);
        for (fid* object :
             {&mr_->fid, &spare_mr_->fid, &cq_->fid, &av_->fid, &domain_->fid, &fabric_->fid}) {
            fi_close(object);
        }
    });
}

void Program::meet(const Program& peer) {
    std::array<char, FI_NAME_MAX> name{};
    std::size_t size = name.size();
    must(fi_getname(&peer.ep_->fid, name.data(), &size));
    require(fi_av_insert(av_, name.data(), 1, nullptr, 0, nullptr) == 1, "an address was refused");
}

template <class Call>
bool Program::is_accepted(Operation& operation, Call call) {
    fid_mr* region = nullptr;
    if (std::exchange(registers_, false)) {
        must(fi_mr_reg(domain_, operation.buffer.data(), operation.buffer.size(),
                       FI_SEND | FI_WRITE, 0, 0, 0, &region, nullptr));
    }
    desc_ = region != nullptr && names_region_ ? fi_mr_desc(region) : nullptr;
    const ssize_t result = process_.call(call);
    more_ = 0;
    if (result == 0 && region != nullptr) buffer_mrs_.push_back(region);
    if (result == 0) return true;
    if (region != nullptr) must(fi_close(&region->fid));
    if (result != -FI_EAGAIN) ledger_.on_refusal(index_, operation.peer);
    ledger_.withdraw();
    return false;
}

Message* Program::send(std::size_t to, std::uint64_t tag, std::size_t size, std::uint64_t flags) {
    const std::uint64_t id = ledger_.next_id();
    Operation& send = ledger_.start({.owner = index_, .peer = to, .buffer = pattern(size, id)});
    const iovec piece{send.buffer.data(), size};
    const fi_msg_tagged message{.msg_iov = &piece,
                                .desc = &desc_,
                                .iov_count = 1,
                                .addr = to,
                                .tag = tag,
                                .context = &send,
                                .data = id};
    flags |= FI_COMPLETION | FI_REMOTE_CQ_DATA | more_;
    if (!is_accepted(send, [&] { return fi_tsendmsg(ep_, &message, flags); })) return nullptr;
    const bool waits = size > kEagerSize || (flags & FI_MATCH_COMPLETE) != 0;
    return send.message = &ledger_.add({id, index_, to, tag, size, waits});
}

Message* Program::inject(std::size_t to, std::uint64_t tag, std::size_t size) {
    const std::uint64_t id = ledger_.next_id();
    Operation& send = ledger_.start({.owner = index_, .peer = to, .buffer = pattern(size, id)});
    const auto call = [&] { return fi_tinjectdata(ep_, send.buffer.data(), size, id, to, tag); };
    if (!is_accepted(send, call)) return nullptr;
    Ledger::finish(send);
    return &ledger_.add({id, index_, to, tag, size});
}

void Program::receive(std::size_t from, std::uint64_t tag, std::size_t size) {
    Operation& receive = ledger_.start({.kind = Operation::Kind::kReceive,
                                        .owner = index_,
                                        .peer = from,
                                        .tag = tag,
                                        .buffer = Bytes(size)});
    must(process_.call([&] {
        return fi_trecv(ep_, receive.buffer.data(), size, nullptr,
                        from == kAnyone ? FI_ADDR_UNSPEC : from, tag == kAnyTag ? 0 : tag,
                        tag == kAnyTag ? kTags - 1 : 0, &receive);
    }));
}

Operation& Program::receive_silently(std::size_t from, std::uint64_t tag, std::size_t size) {
    Operation& receive = ledger_.start({.kind = Operation::Kind::kSilentReceive,
                                        .owner = index_,
                                        .peer = from,
                                        .tag = tag,
                                        .buffer = Bytes(size)});
    const iovec piece{receive.buffer.data(), size};
    const fi_msg_tagged message{
        .msg_iov = &piece, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .tag = tag, .context = &receive};
    must(process_.call([&] { return fi_trecvmsg(ep_, &message, 0); }));
    return receive;
}

void Program::cancel(Operation& receive) {
    receive.is_canceled = true;
    must(process_.call([&] { return fi_cancel(&ep_->fid, &receive); }));
}

bool Program::access(Operation& operation, bool writes, std::uint64_t flags) {
    const iovec piece{operation.buffer.data(), operation.buffer.size()};
    // All end at the slice's end, where a short write that overtakes a long one arrives first.
    const std::uint64_t address = place(sizeof(Slice) - piece.iov_len);
    const fi_rma_iov remote = operation.is_on_spare ? fi_rma_iov{0, kSlice, kSpareKey}
                                                    : fi_rma_iov{address, kSlice, kKey};
    const std::uint64_t mark = ledger_.mark_write(index_, orders_accesses_);
    const fi_msg_rma message{&piece, &desc_, 1, operation.peer, &remote, 1, &operation, mark};
    flags |= FI_COMPLETION | more_;
    return is_accepted(operation,
                       [&] { return (writes ? fi_writemsg : fi_readmsg)(ep_, &message, flags); });
}

void Program::write(std::size_t to, std::size_t size, bool with_data) {
    Operation& write =
        ledger_.start({.kind = Operation::Kind::kAccess, .owner = index_, .peer = to});
    write.buffer = pattern(size, write.number);
    if (!access(write, true, with_data ? FI_REMOTE_CQ_DATA : 0)) return;
    std::ranges::copy_backward(write.buffer, shadows_[to].bytes.end());
    ledger_.on_write(write);
}

void Program::read(std::size_t to, std::size_t size) {
    const std::byte* shadow = shadows_[to].bytes.data() + (kSlice - size);
    access(ledger_.start({.kind = Operation::Kind::kAccess,
                          .owner = index_,
                          .peer = to,
                          .buffer = Bytes(size),
                          .expected = Bytes(shadow, shadow + size)}),
           false);
}

void Program::access_spare(std::size_t to, std::size_t size, bool writes) {
    const Bytes content = pattern(size, kSpareSeed);
    access(ledger_.start({.kind = Operation::Kind::kAccess,
                          .owner = index_,
                          .peer = to,
                          .buffer = writes ? content : Bytes(size),
                          .expected = content,
                          .is_on_spare = true}),
           writes);
}

bool Program::has_written(const Program& peer) const {
    return std::memcmp(&shadows_[peer.index_], &peer.window_[index_], sizeof(Slice)) == 0;
}

void Program::fetch_and_add(std::size_t to) {
    static constexpr std::uint64_t kOne = 1;
    Operation& add = ledger_.start({.kind = Operation::Kind::kAccess,
                                    .owner = index_,
                                    .peer = to,
                                    .buffer = bytes_of(~kOne),
                                    .expected = bytes_of(shadows_[to].count)});
    const fi_ioc operand{const_cast<std::uint64_t*>(&kOne), 1};
    fi_ioc result{add.buffer.data(), 1};
    const fi_rma_ioc remote{place(0), 1, kKey};
    const fi_msg_atomic message{&operand, nullptr, 1, to, &remote, 1, FI_UINT64, FI_SUM, &add};
    const auto call = [&] {
        return fi_fetch_atomicmsg(ep_, &message, &result, nullptr, 1, FI_COMPLETION | more_);
    };
    if (is_accepted(add, call)) ++shadows_[to].count;
}

std::size_t Program::poll(std::size_t most) {
    std::size_t count = 0;
    // A read that follows a successful one may skip the poll, so only two misses mean "empty".
    for (int misses = 0; count < most && misses < 2;) {
        fi_cq_tagged_entry entry{};
        fi_cq_err_entry error{};
        const ssize_t result = fi_cq_read(cq_, &entry, 1);
        misses = result == -FI_EAGAIN ? misses + 1 : 0;
        if (misses != 0) continue;
        ++count;
        if (result == 1) {
            ledger_.on_entry(index_, entry);
        } else {
            require(fi_cq_readerr(cq_, &error, 0) == 1, "an error entry was missing");
            note(error);
            ledger_.on_error(index_, error);
        }
    }
    return count;
}

void Program::note(const fi_cq_err_entry& error) const {
    process_.host().network().note(
        process_.host().name() +
        " reads an error: " + fi_cq_strerror(cq_, error.prov_errno, error.err_data, nullptr, 0));
}

bool Program::is_signaled() const { return uct_ud::sim::World::is_readable(descriptor_); }

void Program::close() {
    process_.set_activity(uct_ud::sim::Activity::kAbsent);
    process_.call([&] {
        poll();
        ledger_.on_closing(index_);
        must(fi_close(&std::exchange(ep_, nullptr)->fid));
        ledger_.on_closed(index_);
    });
}

std::size_t Program::flood(std::size_t to, std::size_t most) {
    const std::array<std::byte, kInjectSize> bytes{};
    return process_.call([&] {
        std::size_t sent = 0;
        while (sent < most && fi_tinject(ep_, bytes.data(), bytes.size(), to, kFloodTag) == 0)
            ++sent;
        return sent;
    });
}

bool Program::discard_flood_message() {
    const fi_msg_tagged message{.addr = FI_ADDR_UNSPEC, .tag = kFloodTag};
    return process_.call([&] {
        must(fi_trecvmsg(ep_, &message, FI_PEEK | FI_DISCARD));
        fi_cq_err_entry miss{};
        return fi_cq_readerr(cq_, &miss, 0) != 1;
    });
}

}  // namespace fabric_model
