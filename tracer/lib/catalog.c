#include "lib/catalog.h"

static uint32_t add_record(Catalog *self, String json, uint64_t hash, uint64_t rank)
{
    if (self->count == self->allocated) {
        uint32_t more = 2 * self->allocated + 16;
        Record **records = lib_realloc(self->records, more * sizeof *records);
        if (!records)
            return NOT_LISTED;
        self->records = records;
        self->allocated = more;
    }
    Record *record = lib_calloc(1, sizeof *record + json.size + 1);
    Slot *slot = record ? table_claim(&self->by_hash, hash, rank) : NULL;
    if (!slot) {
        lib_free(record);
        return NOT_LISTED;
    }
    memcpy(record->json, json.bytes, record->size = json.size);
    slot->value = self->records[self->count] = record;
    return record->number = self->count++;
}

uint32_t catalog_number(Catalog *self, String json, uint32_t limit)
{
    uint64_t hash = 0xCBF29CE484222325u, rank = 1; /* The rank tells records with one hash apart. */
    for (size_t i = 0; i < json.size; i++)
        hash = (hash ^ (uint8_t)json.bytes[i]) * 0x100000001B3u;
    for (const Record *record; (record = table_get(&self->by_hash, hash, rank)); rank++)
        if (record->size == json.size && !memcmp(record->json, json.bytes, json.size))
            return record->number;
    return self->count < limit ? add_record(self, json, hash, rank) : NOT_LISTED;
}

bool catalog_reserve(Catalog *self, const char *json)
{
    return add_record(self, c_string(json), self->count, 0) != NOT_LISTED;
}

void catalog_close(Catalog *self)
{
    table_empty(&self->by_hash);
    lib_free(self->records);
}

/* Returns the inside of the next JSON string from `at` on. */
static String next_string(const char *at)
{
    const char *start = strchr(at, '"') + 1;
    for (at = start; *at != '"'; at++)
        at += *at == '\\';
    return (String){start, (size_t)(at - start)};
}

void catalog_show(const Catalog *self, uint32_t number, Buffer *out)
{
    String class_name = next_string(self->records[number]->json);
    String method = next_string(class_name.bytes + class_name.size + 1);
    json_raw(out, "\"");
    buffer_add(out, class_name.bytes, class_name.size);
    json_raw(out, class_name.size ? "." : "");
    buffer_add(out, method.bytes, method.size + 1);
}
