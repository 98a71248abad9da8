/* Numbers the names of routines, or sites. Each is kept as the JSON that a capture has for it. */
#pragma once
#include "lib/buffer.h"
#include "lib/table.h"

typedef struct {
    size_t size;
    uint32_t number;
    bool is_resumed; /* It is a routine whose calls ran in stretches that could not be joined. */
    char json[];
} Record;

typedef struct {
    Record **records;
    uint32_t count, allocated;
    Table by_hash; /* It owns the records. */
} Catalog;

/* This is the record of a routine that has only a name. */
#define FIXED_NAME(method) "[\"\",\"" method "\",\"\",null,null,null,null]"
#define NOT_LISTED UINT32_MAX

/* Returns a record's number, or NOT_LISTED if it is new and there are `limit` already, or no memory. */
INTERNAL uint32_t catalog_number(Catalog *, String json, uint32_t limit);
/* Adds a record that `catalog_number` never finds. Returns false if there is no memory. */
INTERNAL bool catalog_reserve(Catalog *, const char *json);
INTERNAL void catalog_close(Catalog *);
/* Adds a routine's name to `out` as a JSON string: its class, a dot and its method. */
INTERNAL void catalog_show(const Catalog *, uint32_t number, Buffer *out);
