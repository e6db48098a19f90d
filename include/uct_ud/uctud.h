/* The C API (C99). Each call has the contract of the C++ call of the same name; docs/c-api.md
 * lists the differences, and docs/api.md has the rules for threads, callbacks and buffers.
 *
 * A `uctud_error*` argument may be null; otherwise it is filled in, also on success. A
 * `uctud_completion*` argument may be null, except to accept an offer or to cancel a large message.
 */
#ifndef UCTUD_H
#define UCTUD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "uct_ud/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct uctud_config uctud_config;
typedef struct uctud_domain uctud_domain;
typedef struct uctud_iface uctud_iface;
typedef struct uctud_listener uctud_listener;
typedef struct uctud_endpoint uctud_endpoint;
typedef struct uctud_region uctud_region;
typedef struct uctud_message uctud_message;
typedef struct uctud_descriptor uctud_descriptor;
typedef struct uctud_offer uctud_offer;

/* ---- Outcomes ---- */

/* Errors are negative. Later releases may add errors. */
typedef int uctud_status;
enum {
    UCTUD_OK = 0,
    UCTUD_IN_PROGRESS = 1, /* Accepted; the outcome comes through a completion. */
    UCTUD_NO_RESOURCE = 2, /* Back-pressure: call uctud_iface_progress() and try again. */
    UCTUD_BUSY = 3,        /* Nothing was done; each call that returns this says why. */

    UCTUD_INVALID_ARGUMENT = -1,
    UCTUD_INVALID_STATE = -2,
    UCTUD_TOO_LARGE = -3,
    UCTUD_NO_MEMORY = -4,
    UCTUD_NO_DEVICE = -5,
    UCTUD_DEVICE_ERROR = -6,
    UCTUD_LIMIT_REACHED = -7,
    UCTUD_VERSION_MISMATCH = -8,
    UCTUD_UNREACHABLE = -9,
    UCTUD_TIMED_OUT = -10,
    UCTUD_CLOSED_BY_PEER = -11,
    UCTUD_PEER_RESTARTED = -12,
    UCTUD_NO_HANDLER = -13,
    UCTUD_PROTOCOL_ERROR = -14,
    UCTUD_CANCELED = -15,
    UCTUD_DECLINED = -16,
    UCTUD_REJECTED = -17,
    UCTUD_DRAINED = -18
};

typedef struct uctud_error {
    uctud_status status;
    char message[508]; /* A sentence that names the cause and the cure. */
} uctud_error;

/* A few words, such as "timed out". The text is static. */
UCTUD_EXPORT const char* uctud_status_string(uctud_status status);

/* ---- Settings and devices ---- */

/* The defaults, or null if there is no memory. A null config argument also means the defaults. */
UCTUD_EXPORT uctud_config* uctud_config_create(void);
UCTUD_EXPORT void uctud_config_destroy(uctud_config* config);
/* Such as ("peer_timeout", "2s"). On an error nothing changes. */
UCTUD_EXPORT uctud_status uctud_config_set(uctud_config* config, const char* name,
                                           const char* value, uctud_error* error);
/* Applies the UCTUD_* variables. They have no effect unless this is called. */
UCTUD_EXPORT uctud_status uctud_config_read_environment(uctud_config* config, uctud_error* error);
UCTUD_EXPORT uctud_status uctud_config_validate(const uctud_config* config, uctud_error* error);

/* Structs that begin with `struct_size` may grow at the end. The library sets it to the number of
 * bytes that it filled in. */
typedef struct uctud_setting_info {
    size_t struct_size;
    const char* name;
    const char* variable;
    const char* value;
    const char* default_value;
    const char* meaning;
} uctud_setting_info;

typedef struct uctud_device_info {
    size_t struct_size;
    const char* datapath; /* "verbs" or "udp". */
    const char* name;     /* A value for the setting "device". */
    const char* link_layer;
    const char* address;
    const char* note; /* Why this address was chosen, or why the device cannot be used. */
    bool usable;
    int32_t gid_index;
    size_t mtu;
    size_t max_queue_depth;
    size_t max_sge;
    uint64_t locked_bytes;
    uint64_t bits_per_second; /* 0 if it is not known. */
} uctud_device_info;

/* These three call `visit` once for each item, which is valid until `visit` returns. */
UCTUD_EXPORT uctud_status uctud_describe_settings(const uctud_config* config,
                                                  void (*visit)(void* arg,
                                                                const uctud_setting_info* setting),
                                                  void* arg, uctud_error* error);
UCTUD_EXPORT uctud_status uctud_find_unknown_variables(void (*visit)(void* arg, const char* text),
                                                       void* arg, uctud_error* error);
UCTUD_EXPORT uctud_status uctud_list_devices(const uctud_config* config,
                                             void (*visit)(void* arg,
                                                           const uctud_device_info* device),
                                             void* arg, uctud_error* error);

/* ---- Addresses ---- */

#define UCTUD_MAX_ADDRESS_SIZE 64
#define UCTUD_MAX_PRIVATE_DATA 128

/* Send a peer the first `size` bytes, and parse them there. */
typedef struct uctud_address {
    size_t size;
    unsigned char bytes[UCTUD_MAX_ADDRESS_SIZE];
} uctud_address;

UCTUD_EXPORT uctud_status uctud_address_parse(const void* bytes, size_t size,
                                              uctud_address* address, uctud_error* error);
/* For people. Like snprintf: cuts the text to fit, and returns its whole length. Returns 0 for a
 * malformed address, or if there is no memory. */
UCTUD_EXPORT size_t uctud_address_format(const uctud_address* address, char* text, size_t capacity);
/* As Address::iface_id(); 0 for a malformed address. */
UCTUD_EXPORT uint64_t uctud_address_iface_id(const uctud_address* address);

/* ---- What a caller lends to the library; neither may move while in use ---- */

typedef struct uctud_completion {
    void* opaque[8];
} uctud_completion;

/* May free the completion. `status` is the first error, if any. */
typedef void (*uctud_completion_callback)(void* arg, uctud_status status);

/* Each call that returns UCTUD_IN_PROGRESS lowers `count` once, later. At 0, `callback` runs
 * unless it is null. */
UCTUD_EXPORT void uctud_completion_init(uctud_completion* completion, int count,
                                        uctud_completion_callback callback, void* arg);
/* Adds to the count; never runs the callback. */
UCTUD_EXPORT void uctud_completion_add(uctud_completion* completion, int count);
/* UCTUD_IN_PROGRESS while the count is above 0; then UCTUD_OK or the first error. */
UCTUD_EXPORT uctud_status uctud_completion_status(const uctud_completion* completion);

typedef struct uctud_pending {
    void* opaque[8];
} uctud_pending;

/* With `turn` UCTUD_OK, send and return UCTUD_NO_RESOURCE to wait, UCTUD_IN_PROGRESS to be called
 * again, or anything else to leave the queue. With an error, the request has left it unsent. */
typedef uctud_status (*uctud_pending_callback)(void* arg, uctud_status turn);

UCTUD_EXPORT void uctud_pending_init(uctud_pending* request, uctud_pending_callback callback,
                                     void* arg);

/* ---- Interfaces ---- */

typedef struct uctud_capabilities {
    size_t struct_size;
    const char* datapath; /* "verbs" or "udp". */
    const char* device;   /* Valid until the interface closes. */
    bool ordered_completions;
    int32_t gid_index;
    size_t mtu;
    size_t max_message;
    size_t max_inline;
    size_t max_iov;
    size_t max_zero_copy_iov;
    size_t max_large;
    size_t tx_queue_depth;
    size_t rx_queue_depth;
} uctud_capabilities;

typedef uint8_t uctud_log_level;
enum { UCTUD_LOG_ERROR, UCTUD_LOG_WARNING, UCTUD_LOG_INFO, UCTUD_LOG_DEBUG };

typedef void (*uctud_message_handler)(void* arg, uctud_message* message);
typedef void (*uctud_offer_handler)(void* arg, uctud_message* header, uctud_offer* offer);
typedef void (*uctud_accept_handler)(void* arg, uctud_endpoint* endpoint);
typedef void (*uctud_error_handler)(void* arg, uctud_endpoint* endpoint, const uctud_error* error);
typedef void (*uctud_log_handler)(void* arg, uctud_log_level level, const char* text);

/* Calls that make a handle set it to null when they fail. */
UCTUD_EXPORT uctud_status uctud_iface_open(const uctud_config* config, uctud_iface** iface,
                                           uctud_error* error);
/* Frees the interface and all its objects. Does nothing with null. */
UCTUD_EXPORT uctud_status uctud_iface_close(uctud_iface* iface);

UCTUD_EXPORT uctud_address uctud_iface_address(const uctud_iface* iface);
/* Pass sizeof(*capabilities). Fields that this library does not know become 0. */
UCTUD_EXPORT void uctud_iface_capabilities(const uctud_iface* iface,
                                           uctud_capabilities* capabilities, size_t size);
UCTUD_EXPORT uctud_status uctud_iface_check_reachable(const uctud_iface* iface,
                                                      const uctud_address* peer,
                                                      uctud_error* error);
UCTUD_EXPORT uctud_status uctud_iface_connect(uctud_iface* iface, const uctud_address* peer,
                                              uctud_endpoint** endpoint, uctud_error* error);
UCTUD_EXPORT uctud_status uctud_iface_connect_with_data(uctud_iface* iface,
                                                        const uctud_address* peer,
                                                        const void* private_data, size_t size,
                                                        uctud_endpoint** endpoint,
                                                        uctud_error* error);
/* `host_port` is such as "node1:7000" or "[::1]:7000". */
UCTUD_EXPORT uctud_status uctud_iface_dial(uctud_iface* iface, const char* host_port,
                                           const void* private_data, size_t size,
                                           uctud_endpoint** endpoint, uctud_error* error);
UCTUD_EXPORT uctud_status uctud_iface_create_endpoint(uctud_iface* iface, uctud_endpoint** endpoint,
                                                      uctud_error* error);

/* Null clears a handler. */
UCTUD_EXPORT void uctud_iface_set_handler(uctud_iface* iface, uint8_t id,
                                          uctud_message_handler handler, void* arg);
/* In place of uctud_iface_set_handler(): a message of several packets comes in parts, uncopied. */
UCTUD_EXPORT void uctud_iface_set_part_handler(uctud_iface* iface, uint8_t id,
                                               uctud_message_handler handler, void* arg);
UCTUD_EXPORT void uctud_iface_set_offer_handler(uctud_iface* iface, uint8_t id,
                                                uctud_offer_handler handler, void* arg);
UCTUD_EXPORT void uctud_iface_set_accept_handler(uctud_iface* iface, uctud_accept_handler handler,
                                                 void* arg);
UCTUD_EXPORT void uctud_iface_set_error_handler(uctud_iface* iface, uctud_error_handler handler,
                                                void* arg);
UCTUD_EXPORT void uctud_iface_set_log_handler(uctud_iface* iface, uctud_log_level most_verbose,
                                              uctud_log_handler handler, void* arg);

/* Receives, resends and runs callbacks. Returns non-zero if it did anything. */
UCTUD_EXPORT unsigned uctud_iface_progress(uctud_iface* iface);
UCTUD_EXPORT uctud_status uctud_iface_flush(uctud_iface* iface, uctud_completion* completion);
UCTUD_EXPORT uctud_status uctud_iface_drain(uctud_iface* iface, uctud_completion* completion);
UCTUD_EXPORT uctud_status uctud_iface_fence(uctud_iface* iface);
UCTUD_EXPORT void uctud_iface_begin_batch(uctud_iface* iface);
UCTUD_EXPORT void uctud_iface_end_batch(uctud_iface* iface);

UCTUD_EXPORT uctud_status uctud_iface_register_memory(uctud_iface* iface, const void* data,
                                                      size_t size, uctud_region** region,
                                                      uctud_error* error);
/* UCTUD_BUSY while an operation that uses the region has not completed. */
UCTUD_EXPORT uctud_status uctud_iface_deregister_memory(uctud_iface* iface, uctud_region* region);

/* A domain is a device that interfaces share. Its regions serve them all, and any thread may call
 * it. Its interfaces take `datapath` and `device` from it, and may outlive uctud_domain_close(). */
UCTUD_EXPORT uctud_status uctud_domain_open(const uctud_config* config, uctud_domain** domain,
                                            uctud_error* error);
UCTUD_EXPORT void uctud_domain_close(uctud_domain* domain);
UCTUD_EXPORT uctud_status uctud_domain_open_iface(uctud_domain* domain, const uctud_config* config,
                                                  uctud_iface** iface, uctud_error* error);
UCTUD_EXPORT uctud_status uctud_domain_register_memory(uctud_domain* domain, const void* data,
                                                       size_t size, uctud_region** region,
                                                       uctud_error* error);
UCTUD_EXPORT uctud_status uctud_domain_deregister_memory(uctud_domain* domain,
                                                         uctud_region* region);

/* The descriptor belongs to the interface: do not read or close it. It is -1 on an error. */
UCTUD_EXPORT uctud_status uctud_iface_event_fd(uctud_iface* iface, int* fd, uctud_error* error);
/* Call before each sleep. UCTUD_BUSY: call uctud_iface_progress() and try again. */
UCTUD_EXPORT uctud_status uctud_iface_arm(uctud_iface* iface);

/* ---- Listeners ---- */

/* Shares the clients that dial `host_port` among `count` interfaces, given by their addresses. */
UCTUD_EXPORT uctud_status uctud_listener_open(const char* host_port, const uctud_address* ifaces,
                                              size_t count, uctud_listener** listener,
                                              uctud_error* error);
/* Does nothing with null. */
UCTUD_EXPORT void uctud_listener_close(uctud_listener* listener);
UCTUD_EXPORT uint16_t uctud_listener_port(const uctud_listener* listener);
/* Blocks until the listener at `host_port` has told an address, and connects to nothing. */
UCTUD_EXPORT uctud_status uctud_listener_resolve(const char* host_port, int64_t timeout_ns,
                                                 uctud_address* address, uctud_error* error);

/* ---- Endpoints ---- */

typedef struct uctud_bytes {
    const void* data;
    size_t size;
} uctud_bytes;

typedef struct uctud_buffer {
    void* data;
    size_t size;
} uctud_buffer;

typedef struct uctud_registered_bytes {
    const void* data;
    size_t size;
    uctud_region* region;
} uctud_registered_bytes;

/* Writes at most `capacity` bytes and returns how many. Must not call the interface. */
typedef size_t (*uctud_pack_callback)(void* arg, void* buffer, size_t capacity);

typedef int uctud_close_mode;
enum { UCTUD_CLOSE_GRACEFUL, UCTUD_CLOSE_CANCEL };

#define UCTUD_MAX_EAGER 131072

/* These two copy and send up to UCTUD_MAX_EAGER bytes, in as many packets as that takes. */
UCTUD_EXPORT uctud_status uctud_endpoint_am_eager(uctud_endpoint* endpoint, uint8_t id,
                                                  const void* data, size_t size);
UCTUD_EXPORT uctud_status uctud_endpoint_am_eager_iov(uctud_endpoint* endpoint, uint8_t id,
                                                      const uctud_bytes* pieces, size_t count);
UCTUD_EXPORT uctud_status uctud_endpoint_am_short(uctud_endpoint* endpoint, uint8_t id,
                                                  const void* data, size_t size);
UCTUD_EXPORT uctud_status uctud_endpoint_am_short_iov(uctud_endpoint* endpoint, uint8_t id,
                                                      const uctud_bytes* pieces, size_t count);
UCTUD_EXPORT uctud_status uctud_endpoint_am_bcopy(uctud_endpoint* endpoint, uint8_t id,
                                                  uctud_pack_callback pack, void* arg);
UCTUD_EXPORT uctud_status uctud_endpoint_am_zcopy(uctud_endpoint* endpoint, uint8_t id,
                                                  const void* header, size_t header_size,
                                                  const uctud_registered_bytes* pieces,
                                                  size_t count, uctud_completion* completion);
/* `region` may be null. */
UCTUD_EXPORT uctud_status uctud_endpoint_am_large(uctud_endpoint* endpoint, uint8_t id,
                                                  const void* header, size_t header_size,
                                                  const void* data, size_t size,
                                                  uctud_region* region,
                                                  uctud_completion* completion);
UCTUD_EXPORT uctud_status uctud_endpoint_am_large_iov(uctud_endpoint* endpoint, uint8_t id,
                                                      const void* header, size_t header_size,
                                                      const uctud_registered_bytes* pieces,
                                                      size_t count, uctud_completion* completion);
/* Ends one large message, sent or accepted, that was given `completion`. UCTUD_BUSY if none is
 * left. */
UCTUD_EXPORT uctud_status uctud_endpoint_cancel_large(uctud_endpoint* endpoint,
                                                      const uctud_completion* completion);

/* UCTUD_BUSY if a send would be accepted now. */
UCTUD_EXPORT uctud_status uctud_endpoint_add_pending(uctud_endpoint* endpoint,
                                                     uctud_pending* request);
UCTUD_EXPORT uctud_status uctud_endpoint_purge_pending(uctud_endpoint* endpoint);

UCTUD_EXPORT uctud_status uctud_endpoint_flush(uctud_endpoint* endpoint,
                                               uctud_completion* completion);
/* A mark behind what has been accepted so far, and whether the peer's handlers have got that. */
UCTUD_EXPORT uint32_t uctud_endpoint_mark(const uctud_endpoint* endpoint);
UCTUD_EXPORT bool uctud_endpoint_has_delivered(const uctud_endpoint* endpoint, uint32_t mark);
UCTUD_EXPORT uctud_status uctud_endpoint_cancel(uctud_endpoint* endpoint,
                                                uctud_completion* completion);
UCTUD_EXPORT uctud_status uctud_endpoint_fence(uctud_endpoint* endpoint);
UCTUD_EXPORT uctud_status uctud_endpoint_check(uctud_endpoint* endpoint,
                                               uctud_completion* completion);
/* Do not use the endpoint again, unless this returns an error. */
UCTUD_EXPORT uctud_status uctud_endpoint_close(uctud_endpoint* endpoint, uctud_close_mode mode,
                                               uctud_completion* completion);
/* Closes it too. The reason is cut to UCTUD_MAX_PRIVATE_DATA bytes. */
UCTUD_EXPORT uctud_status uctud_endpoint_reject(uctud_endpoint* endpoint, const void* reason,
                                                size_t size);
/* In the accept handler, what the peer sent with its request. After UCTUD_REJECTED, the reason. */
UCTUD_EXPORT uctud_bytes uctud_endpoint_private_data(const uctud_endpoint* endpoint);
/* Makes an endpoint of the library's the caller's. */
UCTUD_EXPORT void uctud_endpoint_adopt(uctud_endpoint* endpoint);
/* While set, an idle peer is checked after the peer timeout, whatever the keepalive. */
UCTUD_EXPORT void uctud_endpoint_set_expecting(uctud_endpoint* endpoint, bool expecting);

UCTUD_EXPORT uctud_status uctud_endpoint_connect(uctud_endpoint* endpoint,
                                                 const uctud_address* peer, uctud_error* error);
UCTUD_EXPORT uctud_address uctud_endpoint_address(const uctud_endpoint* endpoint);
UCTUD_EXPORT uctud_address uctud_endpoint_peer_address(const uctud_endpoint* endpoint);

/* UCTUD_OK, or why the endpoint failed. */
UCTUD_EXPORT uctud_status uctud_endpoint_status(const uctud_endpoint* endpoint, uctud_error* error);
/* Whether it failed only through silence, so that a new connection may work. */
UCTUD_EXPORT bool uctud_endpoint_lapsed(const uctud_endpoint* endpoint);
UCTUD_EXPORT bool uctud_endpoint_connected(const uctud_endpoint* endpoint);
UCTUD_EXPORT size_t uctud_endpoint_max_message(const uctud_endpoint* endpoint);
UCTUD_EXPORT size_t uctud_endpoint_max_large_header(const uctud_endpoint* endpoint);
UCTUD_EXPORT uctud_iface* uctud_endpoint_iface(const uctud_endpoint* endpoint);
UCTUD_EXPORT void* uctud_endpoint_user_data(const uctud_endpoint* endpoint);
UCTUD_EXPORT void uctud_endpoint_set_user_data(uctud_endpoint* endpoint, void* data);
/* The peer's host, process and address, for people; otherwise like uctud_address_format(). */
UCTUD_EXPORT size_t uctud_endpoint_peer_name(const uctud_endpoint* endpoint, char* text,
                                             size_t capacity);
/* The whole state, for people; otherwise like uctud_address_format(). */
UCTUD_EXPORT size_t uctud_endpoint_dump(const uctud_endpoint* endpoint, char* text,
                                        size_t capacity);

/* ---- What a handler receives ---- */

/* Aligned to 8 bytes, and valid until the handler returns. */
UCTUD_EXPORT uctud_bytes uctud_message_data(const uctud_message* message);
/* For a part handler: where the data belongs in the whole message, and the size of that. */
UCTUD_EXPORT size_t uctud_message_offset(const uctud_message* message);
UCTUD_EXPORT size_t uctud_message_whole_size(const uctud_message* message);
UCTUD_EXPORT bool uctud_message_is_last_part(const uctud_message* message);
UCTUD_EXPORT uctud_endpoint* uctud_message_endpoint(const uctud_message* message);
/* Keeps the bytes beyond the handler, not always where they were: `kept` says where. */
UCTUD_EXPORT uctud_descriptor* uctud_message_keep(uctud_message* message, uctud_bytes* kept);
/* Whether keeping leaves them where they are. The setting "rx_headroom" gives bytes to write
 * before. */
UCTUD_EXPORT bool uctud_message_keeps_in_place(const uctud_message* message);
UCTUD_EXPORT void uctud_descriptor_release(uctud_descriptor* descriptor);

UCTUD_EXPORT size_t uctud_offer_size(const uctud_offer* offer);
UCTUD_EXPORT uctud_status uctud_offer_accept(uctud_offer* offer, void* buffer, size_t capacity,
                                             uctud_completion* completion);
UCTUD_EXPORT uctud_status uctud_offer_accept_iov(uctud_offer* offer, const uctud_buffer* buffers,
                                                 size_t count, uctud_completion* completion);
UCTUD_EXPORT void uctud_offer_decline(uctud_offer* offer);

/* ---- Counters ---- */

typedef struct uctud_stat {
    const char* name; /* Static. Look counters up by name: later releases may add some. */
    uint64_t value;
} uctud_stat;

/* Writes up to `capacity` of the endpoints that the caller may use, and returns how many there are.
 * One of the library's stays valid until the next uctud_iface_progress(). */
UCTUD_EXPORT size_t uctud_iface_endpoints(const uctud_iface* iface, uctud_endpoint** endpoints,
                                          size_t capacity);

/* These write up to `capacity` counters, and return how many there are. */
UCTUD_EXPORT size_t uctud_iface_stats(const uctud_iface* iface, uctud_stat* stats, size_t capacity);
UCTUD_EXPORT size_t uctud_endpoint_stats(const uctud_endpoint* endpoint, uctud_stat* stats,
                                         size_t capacity);

#ifdef __cplusplus
}
#endif

#endif
