/* A LiteRT delegate that takes no node. Given the option "refuse", it does not start. */
#include <stdint.h>
#include <string.h>

typedef struct delegate {
    void *data;
    int (*prepare)(void *context, struct delegate *self);
    void *buffer_callbacks[3];
    int64_t flags;
    void *opaque_builder;
} delegate;

static int prepare(void *context, delegate *self) {
    (void)context;
    (void)self;
    return 0;
}

void *tflite_plugin_create_delegate(char **keys, char **values, int count,
                                    void (*report)(const char *)) {
    static delegate idle = {.prepare = prepare};
    if (count > 0 && strcmp(keys[0], "refuse") == 0) {
        report(values[0]);
        return NULL;
    }
    return &idle;
}

void tflite_plugin_destroy_delegate(void *self) {
    (void)self;
}
