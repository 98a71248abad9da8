/* A capture's file, for a host with no Python. Its chunks are not compressed. */
#pragma once
#include "lib/buffer.h"

typedef struct {
    int descriptor;
    long process;            /* A forked child must leave this process's file alone. */
    int error;               /* This is why the latest write failed. */
    int64_t size, committed; /* The bytes past `committed` are of a flush that is not complete. */
    Buffer index, newest;    /* These hold the offsets of the chunks that a reader needs, and of the latest flush's. */
    size_t committed_index;
    uint32_t crc_tables[8][256];
} CaptureFile;

/* These return 0 or an errno value. */
INTERNAL int file_open(CaptureFile *, const char *path);
/* Ends a flush. Unless it `succeeded`, its chunks are taken back. */
INTERNAL int file_commit(CaptureFile *, bool succeeded);
/* Seals the file after a flush that had every figure. */
INTERNAL int file_seal(CaptureFile *, int64_t taken_ms);
INTERNAL void file_close(CaptureFile *);

/* This is a Sink. */
INTERNAL bool file_put(void *file, const char *kind, const void *bytes, size_t size);
