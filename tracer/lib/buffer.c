#include "lib/buffer.h"

#include <stdio.h>

void buffer_free(Buffer *self)
{
    lib_free(self->bytes);
    *self = (Buffer){0};
}

void buffer_add(Buffer *self, const void *bytes, size_t size)
{
    if (self->failed || !size)
        return;
    if (size > self->allocated - self->size) {
        size_t more = self->size + self->size / 2 + size + 64;
        char *grown = lib_realloc(self->bytes, more);
        if ((self->failed = !grown))
            return;
        self->bytes = grown;
        self->allocated = more;
    }
    memcpy(self->bytes + self->size, bytes, size);
    self->size += size;
}

void buffer_shift(Buffer *self, size_t size)
{
    if (size)
        memmove(self->bytes, self->bytes + size, self->size -= size);
}

void buffer_add_number(Buffer *self, uint64_t number, int size)
{
    uint8_t bytes[8];
    put_number(bytes, number, size);
    buffer_add(self, bytes, (size_t)size);
}

void json_raw(Buffer *self, const char *json)
{
    buffer_add(self, json, strlen(json));
}

/* Returns the length of the character at `at`, or 0 if it is no UTF-8. Surrogates count as characters. */
static size_t character_size(const uint8_t *at, size_t left)
{
    size_t size = *at < 0x80 ? 1 : *at < 0xC2 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : *at < 0xF5 ? 4 : 0;
    for (size_t i = 1; i < size; i++)
        if (i >= left || at[i] >> 6 != 2)
            return 0;
    bool overlong = (*at == 0xE0 && at[1] < 0xA0) || (*at == 0xF0 && at[1] < 0x90);
    return overlong || (*at == 0xF4 && at[1] >= 0x90) ? 0 : size;
}

void json_text(Buffer *self, const char *before, String text)
{
    json_raw(self, before);
    json_raw(self, "\"");
    for (size_t i = 0, size; i < text.size; i += GREATER(size, 1)) {
        const uint8_t *at = (const uint8_t *)text.bytes + i;
        char escape[8];
        if ((size = character_size(at, text.size - i)) && *at >= ' ' && *at != '"' && *at != '\\')
            buffer_add(self, at, size);
        else
            buffer_add(self, escape, (size_t)snprintf(escape, sizeof escape, "\\u%04x", *at));
    }
    json_raw(self, "\"");
}

void json_unsigned(Buffer *self, const char *before, uint64_t number)
{
    char digits[20], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    json_raw(self, before);
    buffer_add(self, first, (size_t)(digits + sizeof digits - first));
}

void json_integer(Buffer *self, const char *before, int64_t number)
{
    json_raw(self, before);
    json_unsigned(self, number < 0 ? "-" : "", number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void json_real(Buffer *self, const char *before, double number)
{
    char text[40];
    snprintf(text, sizeof text, "%.17g", number);
    size_t whole = strspn(text, "0123456789e+-");
    json_raw(self, before);
    buffer_add(self, text, whole);
    if (text[whole]) { /* The host's locale may have any decimal point. */
        json_raw(self, ".");
        json_raw(self, text + whole + strcspn(text + whole, "0123456789"));
    }
}
