/* The numbers of a host's routines and sites. */
#include "lib/host/host.h"

#include <stdio.h>

static void add_text(Buffer *json, const char *text)
{
    if (text)
        json_text(json, ",", c_string(text));
    else
        json_raw(json, ",null");
}

static void add_line(Buffer *json, const char *before, int32_t line)
{
    json_raw(json, before);
    if (line > 0)
        json_integer(json, "", line);
    else
        json_raw(json, "null");
}

static void add_address(Buffer *json, uint64_t address, int64_t bank)
{
    if (address != NOWHERE)
        json_unsigned(json, ",", address);
    else
        json_raw(json, ",null");
    if (bank != NO_BANK)
        json_integer(json, ",", bank);
    else
        json_raw(json, ",null");
}

static Buffer *begin_record(gp_recorder *gp)
{
    gp->json.size = 0;
    gp->json.failed = false;
    return &gp->json;
}

uint32_t host_name(gp_recorder *gp, const char *name, const char *file, int32_t line, uint64_t address, int64_t bank)
{
    char hexadecimal[24];
    if (!name)
        snprintf(hexadecimal, sizeof hexadecimal, "0x%llx", (unsigned long long)address);
    Buffer *json = begin_record(gp);
    json_text(json, "[\"\",", c_string(name ? name : hexadecimal));
    add_text(json, "");
    add_text(json, file);
    add_line(json, ",", line);
    add_address(json, address, bank);
    json_raw(json, "]");
    return json->failed ? TABLE_FULL : recorder_name(&gp->recorder, (String){json->bytes, json->size}, false);
}

static uint32_t host_site(gp_recorder *gp, const char *file, int32_t line, uint64_t address, int64_t bank, const char *instruction)
{
    Buffer *json = begin_record(gp);
    add_line(json, "[", line);
    add_text(json, file);
    add_address(json, address, bank);
    add_text(json, instruction);
    json_raw(json, "]");
    return json->failed ? SITE_TABLE_FULL : recorder_site(&gp->recorder, (String){json->bytes, json->size});
}

uint32_t gp_name(gp_recorder *gp, const char *name)
{
    return gp_name_in(gp, name, NULL, 0);
}

uint32_t gp_name_in(gp_recorder *gp, const char *name, const char *file, int32_t line)
{
    return host_check(gp, name, "a name is NULL") ? host_name(gp, name, file, line, NOWHERE, NO_BANK) : UNKNOWN;
}

uint32_t gp_name_at(gp_recorder *gp, uint64_t address)
{
    return gp ? host_name(gp, NULL, NULL, 0, address, tracker_bank(&gp->tracker, address)) : UNKNOWN;
}

uint32_t gp_site(gp_recorder *gp, const char *file, int32_t line, const char *instruction)
{
    return gp ? host_site(gp, file, line, NOWHERE, NO_BANK, instruction) : NO_SITE;
}

/* An emulator asks for this at every instruction, so the answers are kept by address. */
uint32_t gp_site_at(gp_recorder *gp, uint64_t address)
{
    if (!gp)
        return NO_SITE;
    int64_t bank = tracker_bank(&gp->tracker, address);
    uint32_t *known = table_get(&gp->address_sites, address, (uint64_t)bank);
    if (likely(known))
        return *known;
    uint32_t number = host_site(gp, NULL, 0, address, bank, NULL);
    Slot *slot = number == SITE_TABLE_FULL ? NULL : table_claim(&gp->address_sites, address, (uint64_t)bank);
    if (slot && (known = slot->value = lib_realloc(NULL, sizeof *known)))
        *known = number;
    return number;
}

uint32_t gp_counter(gp_recorder *gp, const char *name)
{
    return host_check(gp, name && *name, "a counter has no name") ? counter_number(&gp->recorder.tree, c_string(name)) : NO_COUNTER;
}
