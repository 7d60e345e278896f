/* Clears plain calls as shortcut.py does, without a trip through Python for each.
 *
 * It can only let a call proceed. The first call that it cannot clear goes back to Python
 * unanswered. fast_path.py declares the same structures, and fills in every number and flag.
 */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PEEK = 512, LONGEST_FOLDER = 4096, LONGEST = LONGEST_FOLDER + PEEK + 1 };
enum { OPERANDS = 2, NONE = -1 };

/* Where a system call keeps its operands. With none, it is never cleared. */
struct call {
    int64_t operands, folder[OPERANDS], path[OPERANDS];
    int64_t flags, implied_flags;
    int64_t opens, renames, keeps_content;
};

struct prefix {
    const char *text;
    int64_t length;
};

struct area {
    struct prefix path;
    int64_t clearable, shown;
};

/* Each list ends with an entry that has no text. */
struct rules {
    const struct call *calls;
    int64_t call_count;
    const struct area *areas;
    const struct prefix *inside, *watched, *twins;
    int64_t track_secrets;
    int64_t openat2, writing, truncating, unnamed, mapping;
    const char *how;
    int64_t how_size;
};

/* A path's state just before a call. The mode is 0 if nothing is there. */
struct note {
    int64_t area, mode, user, group, size, seconds, nanoseconds;
};

struct batch {
    struct note *notes;
    char *paths; /* One for each note, and each ends with a NUL. */
    int64_t note_room, path_room;
    int64_t note_count, path_bytes;
    int64_t received, answered;
    uint64_t first, last; /* The cookies of the first and last call received. */
    struct seccomp_notif *call;
};

static bool starts_with(const char *path, const struct prefix *prefix)
{
    return strncmp(path, prefix->text, prefix->length) == 0;
}

static bool starts_with_any(const char *path, const struct prefix *prefix)
{
    for (; prefix->text; prefix++)
        if (starts_with(path, prefix))
            return true;
    return false;
}

/* Whether one of its names is empty, `.` or `..`. */
static bool is_roundabout(const char *path)
{
    while ((path = strchr(path, '/'))) {
        path++;
        size_t dots = strspn(path, ".");
        if (dots <= 2 && (path[dots] == '/' || path[dots] == '\0'))
            return true;
    }
    return false;
}

/* Write an operand's absolute path to `path`, which has room for LONGEST bytes. */
static bool read_path(pid_t thread, int folder, uint64_t address, char *path)
{
    char given[PEEK], link[64];
    struct iovec here = {given, PEEK}, there = {(void *)(uintptr_t)address, PEEK};
    ssize_t count = process_vm_readv(thread, &here, 1, &there, 1, 0);
    if (count <= 0 || !memchr(given, '\0', count) || given[0] == '\0')
        return false;
    if (given[0] == '/') {
        strcpy(path, given);
        return true;
    }
    if (folder == AT_FDCWD)
        snprintf(link, sizeof link, "/proc/%d/cwd", thread);
    else
        snprintf(link, sizeof link, "/proc/%d/fd/%u", thread, (unsigned)folder);
    ssize_t length = readlink(link, path, LONGEST_FOLDER);
    if (length <= 0 || length >= LONGEST_FOLDER || path[0] != '/')
        return false;
    path[length] = '/';
    strcpy(path + length + 1, strncmp(given, "./", 2) == 0 ? given + 2 : given);
    return true;
}

/* False if a part of `path` is a link, or could be one. With a `note`, fill in its state. */
static bool look_up(const struct rules *rules, const char *path, struct note *note)
{
    long handle = syscall(rules->openat2, (long)AT_FDCWD, path, rules->how, rules->how_size);
    if (handle < 0)
        return errno == ENOENT;
    struct stat status;
    bool known = !note || fstat(handle, &status) == 0;
    close(handle);
    if (note && known) {
        note->mode = status.st_mode;
        note->user = status.st_uid;
        note->group = status.st_gid;
        note->size = status.st_size;
        note->seconds = status.st_mtim.tv_sec;
        note->nanoseconds = status.st_mtim.tv_nsec;
    }
    return known;
}

/* The position of the area in which `path` may change freely, or NONE. */
static int64_t area_of(const struct rules *rules, const char *path)
{
    for (const struct area *area = rules->areas; area->path.text; area++) {
        if (!starts_with(path, &area->path))
            continue;
        char next = path[area->path.length];
        if (next == '\0') /* A change to an area's own entry is a change to the folder above. */
            return NONE;
        if (next == '/')
            return area->clearable ? area - rules->areas : NONE;
    }
    return NONE;
}

/* Whether the secret scan can do without this call. `exists` is of its last path. */
static bool loses_nothing(const struct rules *rules, const struct call *call, int64_t flags,
                          bool exists)
{
    if (call->opens && (flags & rules->unnamed) == rules->unnamed)
        return false;
    return call->keeps_content || (call->opens && !(flags & rules->truncating)) || !exists;
}

/* Whether `batch->call` changes only disposable files, or reads something unprotected.
 * If so, its notes are added to the batch, which must have room for them. */
bool probe_clears(const struct rules *rules, struct batch *batch)
{
    const struct seccomp_notif *trapped = batch->call;
    if (trapped->data.nr < 0 || trapped->data.nr >= rules->call_count)
        return false;
    const struct call *call = &rules->calls[trapped->data.nr];
    if (call->operands < 1 || call->operands > OPERANDS)
        return false;
    const __u64 *arguments = trapped->data.args;
    int64_t flags = call->flags == NONE ? call->implied_flags : (int64_t)arguments[call->flags];
    char paths[OPERANDS][LONGEST];
    struct note notes[OPERANDS] = {{0}};
    for (int n = 0; n < call->operands; n++) {
        char *path = paths[n];
        int folder = call->folder[n] == NONE ? AT_FDCWD : (int)arguments[call->folder[n]];
        if (call->path[n] == NONE ||
            !read_path(trapped->pid, folder, arguments[call->path[n]], path))
            return false;
        if (starts_with_any(path, rules->watched) && !starts_with_any(path, rules->inside))
            return false;
        if (is_roundabout(path) || starts_with_any(path, rules->twins))
            return false;
        if (call->opens && !(flags & rules->writing))
            return look_up(rules, path, NULL);
        if ((notes[n].area = area_of(rules, path)) == NONE || !look_up(rules, path, &notes[n]))
            return false;
    }
    bool exists = notes[call->operands - 1].mode != 0;
    if (exists && call->opens && (flags & rules->mapping))
        return false;
    if (rules->track_secrets && !loses_nothing(rules, call, flags, exists))
        return false;
    if (call->renames && (!S_ISREG(notes[0].mode) || exists))
        return false; /* It moves a whole tree, or replaces something. */
    for (int n = 0; n < call->operands; n++) {
        if (rules->areas[notes[n].area].shown) {
            batch->notes[batch->note_count++] = notes[n];
            char *end = stpcpy(batch->paths + batch->path_bytes, paths[n]);
            batch->path_bytes = end + 1 - batch->paths;
        }
    }
    return true;
}

static bool has_room(const struct batch *batch)
{
    return batch->note_count + OPERANDS <= batch->note_room &&
           batch->path_bytes + OPERANDS * LONGEST <= batch->path_room;
}

/* Serve the call that is waiting on the listener `watched[0]`. If `count` is not 0, go on until
 * another descriptor is ready or the batch is full.
 * Returns 1 if `batch->call` is left for Python, 0 if none is, or -errno. */
int probe_serve(const struct rules *rules, struct batch *batch, struct pollfd *watched, int count,
                int keeper)
{
    batch->note_count = batch->path_bytes = batch->received = batch->answered = 0;
    while (has_room(batch)) {
        memset(batch->call, 0, sizeof *batch->call);
        if (ioctl(watched->fd, SECCOMP_IOCTL_NOTIF_RECV, batch->call) < 0)
            return -errno;
        batch->last = batch->call->id;
        if (batch->received++ == 0)
            batch->first = batch->last;
        if (batch->call->pid == (uint32_t)keeper || !probe_clears(rules, batch))
            return 1;
        struct seccomp_notif_resp proceed = {
            .id = batch->call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        if (ioctl(watched->fd, SECCOMP_IOCTL_NOTIF_SEND, &proceed) < 0)
            return -errno;
        batch->answered++;
        if (count == 0 || poll(watched, count, -1) != 1 || watched->revents != POLLIN)
            break;
    }
    return 0;
}
