/* One request to kv_server.
 *
 *   kv_client HOST:PORT put KEY <VALUE
 *   kv_client HOST:PORT get KEY >VALUE
 *
 * Exits with 0, with 2 if there is no such key, with 3 if the request certainly did not reach the
 * server, and else with 1. UCTUD_* variables choose the device. */
#include <uct_ud/uctud.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kv.h"

enum { MISSING = 2, NOT_DELIVERED = 3 };

static uctud_iface* iface;
static uctud_endpoint* server;
static char* value;
static size_t value_size;
static bool sent;
static bool answered;
static bool missing;
static uctud_completion transfer;

static void fail(int code, const char* why) {
    fprintf(stderr, "kv_client: %s\n", why);
    if (server != NULL) uctud_endpoint_cancel(server, NULL);
    uctud_iface_close(iface);
    exit(code);
}

static void read_value(void) {
    for (size_t capacity = 4096; !feof(stdin); capacity *= 2) {
        char* larger = realloc(value, capacity);
        if (larger == NULL) fail(1, "out of memory");
        value = larger;
        value_size += fread(value + value_size, 1, capacity - value_size, stdin);
        if (ferror(stdin)) fail(1, "cannot read the value");
    }
}

static void on_reply(void* flag, uctud_message* reply) {
    (void)reply;
    *(bool*)flag = true;
}

static void make_value(size_t size) {
    value_size = size;
    value = malloc(size + 1);
    if (value == NULL) fail(1, "out of memory");
}

static void on_value(void* flag, uctud_message* reply) {
    make_value(uctud_message_data(reply).size);
    memcpy(value, uctud_message_data(reply).data, value_size);
    *(bool*)flag = true;
}

static void on_value_arrived(void* flag, uctud_status status) { *(bool*)flag = status == UCTUD_OK; }

static void on_large_value(void* flag, uctud_message* header, uctud_offer* offer) {
    (void)header;
    make_value(uctud_offer_size(offer));
    uctud_completion_init(&transfer, 1, on_value_arrived, flag);
    uctud_offer_accept(offer, value, value_size, &transfer); /* if not, the endpoint has failed */
}

static void on_failure(void* failure, uctud_endpoint* endpoint, const uctud_error* error) {
    (void)endpoint;
    *(uctud_error*)failure = *error;
}

static void progress_or_sleep(void) {
    struct pollfd event = {.events = POLLIN};
    uctud_error error;
    if (uctud_iface_event_fd(iface, &event.fd, &error) != UCTUD_OK) fail(1, error.message);
    if (uctud_iface_progress(iface) == 0 && uctud_iface_arm(iface) == UCTUD_OK) poll(&event, 1, -1);
}

static void send_request(bool put, const char* key) {
    const size_t size = strlen(key);
    const uctud_bytes pieces[] = {{key, size}, {"", 1}, {value, value_size}};
    uctud_status status =
        uctud_endpoint_am_eager_iov(server, put ? KV_PUT : KV_GET, pieces, put ? 3 : 1);
    if (put && status == UCTUD_TOO_LARGE) {
        status =
            uctud_endpoint_am_large(server, KV_PUT, key, size, value, value_size, NULL, &transfer);
    }
    if (status == UCTUD_TOO_LARGE) fail(NOT_DELIVERED, "the key is too long");
    sent = status == UCTUD_OK || status == UCTUD_IN_PROGRESS;
}

int main(int argc, char** argv) {
    const bool put = argc == 4 && strcmp(argv[2], "put") == 0;
    if (!put && (argc != 4 || strcmp(argv[2], "get") != 0)) {
        fail(1, "usage: kv_client HOST:PORT put|get KEY");
    }
    if (put) read_value();

    uctud_error error;
    uctud_config* config = uctud_config_create();
    if (config == NULL) fail(1, "out of memory");
    if (uctud_config_read_environment(config, &error) != UCTUD_OK ||
        uctud_iface_open(config, &iface, &error) != UCTUD_OK ||
        uctud_iface_dial(iface, argv[1], KV_HELLO, strlen(KV_HELLO), &server, &error) != UCTUD_OK) {
        fail(NOT_DELIVERED, error.message);
    }
    uctud_config_destroy(config);
    uctud_iface_set_handler(iface, KV_STORED, on_reply, &answered);
    uctud_iface_set_handler(iface, KV_MISSING, on_reply, &missing);
    uctud_iface_set_handler(iface, KV_VALUE, on_value, &answered);
    uctud_iface_set_offer_handler(iface, KV_VALUE, on_large_value, &answered);
    uctud_iface_set_error_handler(iface, on_failure, &error);

    uctud_completion_init(&transfer, 1, NULL, NULL);
    while (!answered && !missing) {
        if (error.status != UCTUD_OK) {
            fail(!sent || error.status == UCTUD_DRAINED ? NOT_DELIVERED : 1, error.message);
        }
        if (uctud_completion_status(&transfer) == UCTUD_DECLINED) fail(1, "the value is too long");
        if (!sent) send_request(put, argv[3]); /* there is room once the handshake has ended */
        progress_or_sleep();
    }
    uctud_iface_close(iface);
    iface = NULL, server = NULL;
    if (missing) fail(MISSING, "no such key");
    if (!put && (fwrite(value, 1, value_size, stdout) != value_size || fflush(stdout) != 0)) {
        fail(1, "cannot write the value");
    }
    free(value);
    return 0;
}
