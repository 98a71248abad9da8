/* Bytes that grow at the end, and the writing of JSON into them. */
#pragma once
#include "lib/platform.h"

/* All zeros is an empty one. Once memory has run out it takes nothing more, until `failed` is reset. */
typedef struct {
    char *bytes;
    size_t size, allocated;
    bool failed;
} Buffer;

/* Text with a length, which may hold zero bytes. */
typedef struct {
    const char *bytes;
    size_t size;
} String;

INTERNAL void buffer_free(Buffer *);
INTERNAL void buffer_add(Buffer *, const void *bytes, size_t size);
/* Drops the first `size` bytes. */
INTERNAL void buffer_shift(Buffer *, size_t size);
/* Adds a number as `size` little-endian bytes. */
INTERNAL void buffer_add_number(Buffer *, uint64_t, int size);

INTERNAL void json_raw(Buffer *, const char *json);
/* These add `before`, and then a value. A byte that is not UTF-8 is taken as Latin-1. */
INTERNAL void json_text(Buffer *, const char *before, String);
INTERNAL void json_integer(Buffer *, const char *before, int64_t);
INTERNAL void json_unsigned(Buffer *, const char *before, uint64_t);
INTERNAL void json_real(Buffer *, const char *before, double);

HOT String c_string(const char *string)
{
    return (String){string, strlen(string)};
}
