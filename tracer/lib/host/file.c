#include "lib/host/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

/* Each system has a way to claim a file, to write at an offset, to cut the file and to sync it. */
#ifdef _WIN32
#include <io.h>
#include <process.h>
#include <share.h>

static int claim_file(CaptureFile *self, const char *path)
{
    self->descriptor = _sopen(path, _O_WRONLY | _O_CREAT | _O_BINARY | _O_NOINHERIT, _SH_DENYWR, _S_IREAD | _S_IWRITE);
    return self->descriptor >= 0 ? 0 : _doserrno == 32 ? EBUSY : errno;
}

static int64_t write_at(int descriptor, const void *bytes, size_t size, int64_t offset)
{
    return _lseeki64(descriptor, offset, 0) < 0 ? -1 : _write(descriptor, bytes, (unsigned)size);
}

#define cut_file _chsize_s
#define sync_file _commit
#define close_file _close
#define process_id _getpid

#else
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

/* A pipe is refused, since a reader that went away would end the host with SIGPIPE. */
static int claim_file(CaptureFile *self, const char *path)
{
    struct stat status;
    self->descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (self->descriptor < 0 || fstat(self->descriptor, &status))
        return errno;
    if (!S_ISREG(status.st_mode))
        return S_ISCHR(status.st_mode) ? 0 : ESPIPE;
    /* A reader holds the lock for a moment to see whether there is a writer. */
    for (int tries = 0; flock(self->descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; usleep(1000))
        if (++tries == 20)
            return EBUSY;
    return 0;
}

/* Writing past the limit on a file's size would end the host with SIGXFSZ. */
static int64_t write_at(int descriptor, const void *bytes, size_t size, int64_t offset)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur != RLIM_INFINITY && (uint64_t)offset + size > limit.rlim_cur) {
        errno = EFBIG;
        return -1;
    }
    return pwrite(descriptor, bytes, size, (off_t)offset);
}

#define cut_file ftruncate
#define sync_file fsync
#define close_file close
#define process_id getpid
#endif

static void make_crc_tables(uint32_t tables[8][256])
{
    for (int slice = 0; slice < 8; slice++)
        for (uint32_t byte = 0; byte < 256; byte++) {
            uint32_t crc = slice ? tables[slice - 1][byte] : byte;
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
            tables[slice][byte] = crc;
        }
}

/* Returns zlib's CRC-32, working on eight bytes at a time. */
static uint32_t crc_of(const CaptureFile *self, const uint8_t *at, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; size -= 8, at += 8) {
        uint32_t next = 0;
        for (int i = 0; i < 4; i++)
            next ^= self->crc_tables[7 - i][(at[i] ^ crc >> 8 * i) & 0xFF] ^ self->crc_tables[3 - i][at[4 + i]];
        crc = next;
    }
    while (size--)
        crc = crc >> 8 ^ self->crc_tables[0][(crc ^ *at++) & 0xFF];
    return ~crc;
}

static bool append(CaptureFile *self, const void *bytes, size_t size)
{
    for (const char *rest = bytes; size && !self->error;) {
        int64_t written = write_at(self->descriptor, rest, LESSER(size, (size_t)1 << 30), self->size);
        if (written > 0) {
            rest += written;
            size -= (size_t)written;
            self->size += written;
        } else if (!written || errno != EINTR) {
            self->error = written ? errno : ENOSPC;
        }
    }
    return !self->error;
}

/* Cutting fails on a device, and then there is nothing to take back. */
static void roll_back(CaptureFile *self)
{
    if (self->process == process_id() && !cut_file(self->descriptor, self->committed))
        self->size = self->committed;
    self->index.size = self->committed_index;
    self->index.failed = self->newest.failed = false;
}

int file_open(CaptureFile *self, const char *path)
{
    int error = claim_file(self, path);
    if (error)
        return error;
    self->process = process_id();
    make_crc_tables(self->crc_tables);
    roll_back(self);
    return file_commit(self, append(self, "\x89GUESTPF\3\0", 10));
}

bool file_put(void *file, const char *kind, const void *bytes, size_t size)
{
    CaptureFile *self = file;
    if (self->process != process_id())
        self->error = EPERM;
    /* A header's check covers its offset, which stands before it here but not in the file. */
    uint8_t header[8 + 29] = {0}, *at = put_number(header, (uint64_t)self->size, 8);
    memcpy(at, kind, 4);
    at = put_number(put_number(put_number(at + 5, size, 8), size, 8), crc_of(self, bytes, size), 4);
    put_number(at, crc_of(self, header, (size_t)(at - header)), 4);
    Buffer *list = strstr("FULL FIGS SFIG CFIG CSIT LFIG TAIL STAT", kind) ? &self->newest : &self->index;
    buffer_add_number(list, (uint64_t)self->size, 8);
    return !list->failed && append(self, header + 8, sizeof header - 8) && append(self, bytes, size);
}

int file_commit(CaptureFile *self, bool succeeded)
{
    int error = succeeded ? 0 : self->error ? self->error : ENOMEM;
    if (error)
        roll_back(self);
    self->committed = self->size;
    self->committed_index = self->index.size;
    self->error = 0;
    return error;
}

int file_seal(CaptureFile *self, int64_t taken_ms)
{
    uint8_t seal[16];
    put_number(put_number(seal, (uint64_t)self->size, 8), (uint64_t)taken_ms, 8);
    Buffer index = self->index;
    buffer_add(&index, self->newest.bytes, self->newest.size);
    self->index = (Buffer){0};
    bool written = !index.failed && file_put(self, "INDX", index.bytes, index.size) && file_put(self, "SEAL", seal, sizeof seal);
    buffer_free(&index);
    if (written && sync_file(self->descriptor) && errno != EINVAL)
        return errno;
    return file_commit(self, written);
}

void file_close(CaptureFile *self)
{
    if (self->descriptor >= 0)
        close_file(self->descriptor);
    buffer_free(&self->index);
    buffer_free(&self->newest);
}
