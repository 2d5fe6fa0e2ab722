/* Sends a call to tests.stand_in.remote.server, over the socket that STAND_IN_SOCKET names.
 *
 * A request is the name in 32 bytes, the count of arguments, and for each its kind, its value or
 * size, and the bytes that it points at if it is an input. The reply is the status and, after a
 * success, the bytes of each output. Numbers have 64 bits.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    enum { KIND_WORD, KIND_IN, KIND_OUT, KIND_LAUNCH_BUFFER } kind;
    uint64_t value; /* Or the size of `data`. */
    void *data;
} Argument;

#define WORD(value) {KIND_WORD, (uint64_t)(value), NULL}
#define BYTES(kind, data, size) {(data) ? (kind) : KIND_WORD, (data) ? (size) : 0, (void *)(data)}
#define IN(data, size) BYTES(KIND_IN, data, size)
#define STRING(text) IN(text, strlen(text) + 1)
#define OUT(data, size) BYTES(KIND_OUT, data, size)
#define RESULT(pointer) OUT(pointer, sizeof *(pointer))
#define FORWARD(...)                                                                               \
    const Argument arguments[] = {__VA_ARGS__};                                                    \
    return forward(__func__, arguments, sizeof arguments / sizeof *arguments)

static void transfer(int is_sending, void *data, size_t size) {
    const char *socket = getenv("STAND_IN_SOCKET");
    if (!socket) abort();
    for (char *at = data; size;) {
        ssize_t done = is_sending ? write(atoi(socket), at, size) : read(atoi(socket), at, size);
        if (done <= 0) abort();
        at += done, size -= (size_t)done;
    }
}

static int forward(const char *function, const Argument *arguments, uint64_t count) {
    char name[32] = {0};
    transfer(1, strncpy(name, function, sizeof name - 1), sizeof name);
    transfer(1, &count, sizeof count);
    for (const Argument *each = arguments; each < arguments + count; each++) {
        uint64_t head[] = {each->kind, each->value};
        transfer(1, head, sizeof head);
        if (each->data && each->kind != KIND_OUT) transfer(1, each->data, each->value);
    }
    uint64_t status;
    transfer(0, &status, sizeof status);
    for (const Argument *each = arguments; status == 0 && each < arguments + count; each++) {
        if (each->kind == KIND_OUT) transfer(0, each->data, each->value);
    }
    return (int)status;
}
