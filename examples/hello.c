/* A client sends a message to a server and waits for the acknowledgement. Both live in this
 * process; between machines, the bytes of the server's address would travel out of band, or the
 * client would dial a listener as kv_client.c does. UCTUD_* variables choose the device. */
#include <uct_ud/uctud.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GREETING = 1 };

static void fail(const char* why) {
    fprintf(stderr, "hello_c: %s\n", why);
    exit(EXIT_FAILURE);
}

static void on_greeting(void* arg, uctud_message* message) {
    const uctud_bytes text = uctud_message_data(message);
    printf("server got: %.*s\n", (int)text.size, (const char*)text.data);
    *(bool*)arg = true;
}

int main(void) {
    uctud_error error;
    uctud_iface* server = NULL;
    uctud_iface* client = NULL;
    uctud_config* config = uctud_config_create();
    if (config == NULL) fail("out of memory");
    if (uctud_config_read_environment(config, &error) != UCTUD_OK ||
        uctud_iface_open(config, &server, &error) != UCTUD_OK ||
        uctud_iface_open(config, &client, &error) != UCTUD_OK) {
        fail(error.message);
    }
    uctud_config_destroy(config);

    bool greeted = false;
    uctud_iface_set_handler(server, GREETING, on_greeting, &greeted);

    const uctud_address address = uctud_iface_address(server);
    uctud_endpoint* endpoint = NULL;
    if (uctud_iface_connect(client, &address, &endpoint, &error) != UCTUD_OK) fail(error.message);

    const char* text = "hello, server";
    uctud_status status = uctud_endpoint_am_short(endpoint, GREETING, text, strlen(text));
    if (status != UCTUD_OK) fail(uctud_status_string(status));

    /* A graceful close completes once the peer has everything. */
    uctud_completion closed;
    uctud_completion_init(&closed, 1, NULL, NULL);
    status = uctud_endpoint_close(endpoint, UCTUD_CLOSE_GRACEFUL, &closed);
    while (status == UCTUD_IN_PROGRESS) {
        uctud_iface_progress(client);
        uctud_iface_progress(server);
        status = uctud_completion_status(&closed);
    }
    if (status != UCTUD_OK) fail(uctud_status_string(status));

    uctud_iface_close(client);
    uctud_iface_close(server);
    return greeted ? EXIT_SUCCESS : EXIT_FAILURE;
}
